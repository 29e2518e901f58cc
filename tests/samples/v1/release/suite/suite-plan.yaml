suite:
  name: sample
  envs:
    CartPole-v1:
      published: 20.0
      published_std: 2.0
  steps: 64
  seeds: 1
  variants:
    base:
      recipe: sb3
      settings:
        n_steps: 32
        batch_size: 32
        n_epochs: 1
        net_arch:
        - 2
        max_episode_steps: 25
    quick:
      recipe: sb3
      settings:
        n_steps: 32
        batch_size: 32
        n_epochs: 1
        net_arch:
        - 2
        max_episode_steps: 25
        learning_rate: 0.01
  scale:
  - 0.0
  - 25.0
  notes:
  - A sample.
steps: 64
overrides: {}
seeds:
  CartPole-v1: 1
sources:
  CartPole-v1:
  - 8c034275500f
format_version: 1
