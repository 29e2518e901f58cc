# The 54 games of RLlib's Atari benchmark, with its settings for one GPU.
steps: 6M
seeds: 3
recipe: sb3
settings:
  n_envs: 8
  n_steps: 500
  batch_size: 128
  n_epochs: 10
  learning_rate: 1.5e-4
  gae_lambda: 0.95
  clip_range: 0.1
  ent_coef: 0.01
  vf_coef: 1.0
  max_grad_norm: 100
  clip_reward: true
  env_kwargs: {img_height: 64, img_width: 64}
  encoder: [[16, 4, 2, 1], [32, 4, 2, 1], [64, 4, 2, 1], [128, 4, 2, 1]]
  features_dim: 256
notes:
  - >-
    Unlike RLlib, these runs have no KL penalty and no cap on the value loss, scale pixels from
    0 to 1, and collect their 4,000 steps from 8 games.
envs: [
  ALE/Alien-v5, ALE/Amidar-v5, ALE/Assault-v5, ALE/Asterix-v5, ALE/Asteroids-v5, ALE/Atlantis-v5,
  ALE/BankHeist-v5, ALE/BattleZone-v5, ALE/BeamRider-v5, ALE/Berzerk-v5, ALE/Bowling-v5,
  ALE/Boxing-v5, ALE/Breakout-v5, ALE/Centipede-v5, ALE/ChopperCommand-v5, ALE/CrazyClimber-v5,
  ALE/Defender-v5, ALE/DemonAttack-v5, ALE/DoubleDunk-v5, ALE/Enduro-v5, ALE/FishingDerby-v5,
  ALE/Freeway-v5, ALE/Frostbite-v5, ALE/Gopher-v5, ALE/Gravitar-v5, ALE/Hero-v5, ALE/IceHockey-v5,
  ALE/Kangaroo-v5, ALE/Krull-v5, ALE/KungFuMaster-v5, ALE/MontezumaRevenge-v5, ALE/MsPacman-v5,
  ALE/NameThisGame-v5, ALE/Phoenix-v5, ALE/Pitfall-v5, ALE/Pong-v5, ALE/PrivateEye-v5, ALE/Qbert-v5,
  ALE/RoadRunner-v5, ALE/Robotank-v5, ALE/Seaquest-v5, ALE/Skiing-v5, ALE/Solaris-v5,
  ALE/SpaceInvaders-v5, ALE/StarGunner-v5, ALE/Surround-v5, ALE/Tennis-v5, ALE/TimePilot-v5,
  ALE/Tutankham-v5, ALE/Venture-v5, ALE/VideoPinball-v5, ALE/WizardOfWor-v5, ALE/YarsRevenge-v5,
  ALE/Zaxxon-v5,
]
