# The built-in suites.
classic:
  steps: 500000
  seeds: 3
  envs: [CartPole-v1, Acrobot-v1, MountainCar-v0]
mujoco:
  steps: 1000000
  seeds: 3
  envs: [HalfCheetah-v4, Hopper-v4, Walker2d-v4, InvertedPendulum-v4, Humanoid-v4]
dmc:
  steps: 1000000
  seeds: 3
  envs: [dm_control/acrobot-swingup, dm_control/acrobot-swingup_sparse, dm_control/ball_in_cup-catch,
    dm_control/cartpole-balance, dm_control/cartpole-balance_sparse, dm_control/cartpole-swingup,
    dm_control/cartpole-swingup_sparse, dm_control/cartpole-two_poles, dm_control/cartpole-three_poles,
    dm_control/cheetah-run, dm_control/dog-stand, dm_control/dog-walk, dm_control/dog-trot, dm_control/dog-run,
    dm_control/dog-fetch, dm_control/finger-spin, dm_control/finger-turn_easy, dm_control/finger-turn_hard,
    dm_control/fish-upright, dm_control/fish-swim, dm_control/hopper-stand, dm_control/hopper-hop,
    dm_control/humanoid-stand, dm_control/humanoid-walk, dm_control/humanoid-run, dm_control/humanoid-run_pure_state,
    dm_control/humanoid_CMU-stand, dm_control/humanoid_CMU-run, dm_control/manipulator-bring_ball,
    dm_control/manipulator-bring_peg, dm_control/manipulator-insert_ball, dm_control/manipulator-insert_peg,
    dm_control/pendulum-swingup, dm_control/point_mass-easy, dm_control/point_mass-hard, dm_control/quadruped-walk,
    dm_control/quadruped-run, dm_control/quadruped-escape, dm_control/quadruped-fetch, dm_control/reacher-easy,
    dm_control/reacher-hard, dm_control/stacker-stack_2, dm_control/stacker-stack_4, dm_control/swimmer-swimmer6,
    dm_control/swimmer-swimmer15, dm_control/walker-stand, dm_control/walker-walk, dm_control/walker-run]
atari:
  steps: 10000000
  seeds: 3
  envs: [ALE/Alien-v5, ALE/Amidar-v5, ALE/Assault-v5, ALE/Asterix-v5, ALE/Asteroids-v5, ALE/Atlantis-v5,
    ALE/BankHeist-v5, ALE/BattleZone-v5, ALE/BeamRider-v5, ALE/Berzerk-v5, ALE/Bowling-v5, ALE/Boxing-v5,
    ALE/Breakout-v5, ALE/Centipede-v5, ALE/ChopperCommand-v5, ALE/CrazyClimber-v5, ALE/Defender-v5,
    ALE/DemonAttack-v5, ALE/DoubleDunk-v5, ALE/Enduro-v5, ALE/FishingDerby-v5, ALE/Freeway-v5, ALE/Frostbite-v5,
    ALE/Gopher-v5, ALE/Gravitar-v5, ALE/Hero-v5, ALE/IceHockey-v5, ALE/Jamesbond-v5, ALE/Kangaroo-v5,
    ALE/Krull-v5, ALE/KungFuMaster-v5, ALE/MontezumaRevenge-v5, ALE/MsPacman-v5, ALE/NameThisGame-v5,
    ALE/Phoenix-v5, ALE/Pitfall-v5, ALE/Pong-v5, ALE/PrivateEye-v5, ALE/Qbert-v5, ALE/Riverraid-v5,
    ALE/RoadRunner-v5, ALE/Robotank-v5, ALE/Seaquest-v5, ALE/Skiing-v5, ALE/Solaris-v5, ALE/SpaceInvaders-v5,
    ALE/StarGunner-v5, ALE/Surround-v5, ALE/Tennis-v5, ALE/TimePilot-v5, ALE/Tutankham-v5, ALE/UpNDown-v5,
    ALE/Venture-v5, ALE/VideoPinball-v5, ALE/WizardOfWor-v5, ALE/YarsRevenge-v5, ALE/Zaxxon-v5]
atari5:
  steps: 10000000
  seeds: 3
  envs: [ALE/BattleZone-v5, ALE/DoubleDunk-v5, ALE/NameThisGame-v5, ALE/Phoenix-v5, ALE/Qbert-v5]
atari-rllib:
  steps: 6000000
  seeds: 3
  envs: [ALE/Alien-v5, ALE/Amidar-v5, ALE/Assault-v5, ALE/Asterix-v5, ALE/Asteroids-v5, ALE/Atlantis-v5,
    ALE/BankHeist-v5, ALE/BattleZone-v5, ALE/BeamRider-v5, ALE/Berzerk-v5, ALE/Bowling-v5, ALE/Boxing-v5,
    ALE/Breakout-v5, ALE/Centipede-v5, ALE/ChopperCommand-v5, ALE/CrazyClimber-v5, ALE/Defender-v5,
    ALE/DemonAttack-v5, ALE/DoubleDunk-v5, ALE/Enduro-v5, ALE/FishingDerby-v5, ALE/Freeway-v5, ALE/Frostbite-v5,
    ALE/Gopher-v5, ALE/Gravitar-v5, ALE/Hero-v5, ALE/IceHockey-v5, ALE/Kangaroo-v5, ALE/Krull-v5,
    ALE/KungFuMaster-v5, ALE/MontezumaRevenge-v5, ALE/MsPacman-v5, ALE/NameThisGame-v5, ALE/Phoenix-v5,
    ALE/Pitfall-v5, ALE/Pong-v5, ALE/PrivateEye-v5, ALE/Qbert-v5, ALE/RoadRunner-v5, ALE/Robotank-v5,
    ALE/Seaquest-v5, ALE/Skiing-v5, ALE/Solaris-v5, ALE/SpaceInvaders-v5, ALE/StarGunner-v5, ALE/Surround-v5,
    ALE/Tennis-v5, ALE/TimePilot-v5, ALE/Tutankham-v5, ALE/Venture-v5, ALE/VideoPinball-v5, ALE/WizardOfWor-v5,
    ALE/YarsRevenge-v5, ALE/Zaxxon-v5]
