# The environments on which PPO's recipe `fast` is tuned. Add variants to compare.
envs:
  - CartPole-v1
  - LunarLander-v3
  - Pendulum-v1
  - HalfCheetah-v5
  - Hopper-v5
steps: 100k
seeds: 1
variants:
  default: {}
  fast: {recipe: fast}
