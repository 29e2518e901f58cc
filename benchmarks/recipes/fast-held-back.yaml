# These are kept out of all tuning, to show whether PPO's recipe `fast` carries over.
envs:
  - Acrobot-v1
  - InvertedDoublePendulum-v5
  - Walker2d-v5
  - BipedalWalker-v3
  - dm_control/cartpole-swingup
  - FrozenLake8x8-v1
steps: 100k
seeds: 2
variants:
  default: {}
  fast: {recipe: fast}
