envs: [CartPole-v1]
steps: 64
seeds: 1
recipe: sb3
settings: {n_steps: 32, batch_size: 32, n_epochs: 1, net_arch: [2], max_episode_steps: 25}
variants:
  base: {}
  quick: {learning_rate: 1e-2}
references:
  CartPole-v1: {published: 20, published_std: 2}
scale: [0, 25]
notes: [A sample.]
