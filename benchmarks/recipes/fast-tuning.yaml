# The environments on which PPO's recipe `fast` is tuned. Add variants to compare.
envs:
  - CartPole-v1
  - Acrobot-v1
  - LunarLander-v3
  - Pendulum-v1
  - HalfCheetah-v5
  - Hopper-v5
steps: 200k
seeds: 2
variants:
  default: {}
  fast: {recipe: fast}
