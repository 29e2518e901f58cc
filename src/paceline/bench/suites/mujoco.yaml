# Gymnasium's MuJoCo tasks, as in CleanRL's benchmark of ppo_continuous_action.py.
# Its Pusher-v4 is left out: it does not run on MuJoCo 3.
steps: 1M
seeds: 3
recipe: continuous
envs: [HalfCheetah-v4, Hopper-v4, Walker2d-v4, InvertedPendulum-v4, Humanoid-v4]
