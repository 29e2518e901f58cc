# The environments on which DQN's default recipe is tuned. Add variants to compare.
envs:
  - CartPole-v1
  - Acrobot-v1
  - MountainCar-v0
  - LunarLander-v3
  - Taxi-v4
  - CliffWalking-v1
  - benchmarks.discretized:pendulum
  - benchmarks.discretized:inverted_pendulum
steps: 100k
seeds: 1
algo: dqn
