envs: [CartPole-v1, Acrobot-v1]
steps: 200000
seeds: 2
recipe: classic
settings:
  normalize_obs: true
  ortho_init: false
variants:
  base: {}
  léger: {learning_rate: 0.0001}
references:
  CartPole-v1: {published: 475}
scale: [-500, 500]
notes: [Première série.]
