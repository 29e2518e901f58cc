# The environments on which the default recipes of SAC and TD3 are tuned. Add variants to compare.
envs:
  - Pendulum-v1
  - LunarLanderContinuous-v3
  - BipedalWalker-v3
  - HalfCheetah-v5
  - Hopper-v5
  - Walker2d-v5
  - Ant-v5
  - dm_control/cartpole-swingup
steps: 100k
seeds: 1
variants:
  sac: {algo: sac}
  td3: {algo: td3}
