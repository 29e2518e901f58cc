# Classic control, as in CleanRL's benchmark of ppo.py.
steps: 500k
seeds: 3
recipe: classic
envs: [CartPole-v1, Acrobot-v1, MountainCar-v0]
