# The dm_control tasks of CleanRL's benchmark of ppo_continuous_action.py, from states.
steps: 1M
seeds: 3
recipe: continuous
scale: [0, 1000]
envs: [
  dm_control/acrobot-swingup, dm_control/acrobot-swingup_sparse, dm_control/ball_in_cup-catch,
  dm_control/cartpole-balance, dm_control/cartpole-balance_sparse, dm_control/cartpole-swingup,
  dm_control/cartpole-swingup_sparse, dm_control/cartpole-two_poles,
  dm_control/cartpole-three_poles, dm_control/cheetah-run, dm_control/dog-stand,
  dm_control/dog-walk, dm_control/dog-trot, dm_control/dog-run, dm_control/dog-fetch,
  dm_control/finger-spin, dm_control/finger-turn_easy, dm_control/finger-turn_hard,
  dm_control/fish-upright, dm_control/fish-swim, dm_control/hopper-stand, dm_control/hopper-hop,
  dm_control/humanoid-stand, dm_control/humanoid-walk, dm_control/humanoid-run,
  dm_control/humanoid-run_pure_state, dm_control/humanoid_CMU-stand, dm_control/humanoid_CMU-run,
  dm_control/manipulator-bring_ball, dm_control/manipulator-bring_peg,
  dm_control/manipulator-insert_ball, dm_control/manipulator-insert_peg,
  dm_control/pendulum-swingup, dm_control/point_mass-easy, dm_control/point_mass-hard,
  dm_control/quadruped-walk, dm_control/quadruped-run, dm_control/quadruped-escape,
  dm_control/quadruped-fetch, dm_control/reacher-easy, dm_control/reacher-hard,
  dm_control/stacker-stack_2, dm_control/stacker-stack_4, dm_control/swimmer-swimmer6,
  dm_control/swimmer-swimmer15, dm_control/walker-stand, dm_control/walker-walk,
  dm_control/walker-run,
]
