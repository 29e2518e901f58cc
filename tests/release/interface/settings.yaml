# Every setting's default, and where each recipe differs from those.
defaults:
  n_envs: 1
  env_kwargs: {}
  max_episode_steps: null
  frame_skip: 1
  frame_stack: 1
  normalize_obs: false
  normalize_reward: false
  clip_reward: false
  reward_scale: 1.0
  n_steps: 2048
  batch_size: 64
  n_epochs: 10
  learning_rate: 0.0003
  lr_schedule: constant
  max_grad_norm: 0.5
  target_kl: null
  seed: null
  gamma: 0.99
  gae_lambda: 0.95
  time_horizon: null
  normalize_advantage: true
  clip_range: 0.2
  clip_schedule: constant
  clip_range_vf: null
  vf_clip_loss: clipped
  ent_coef: 0.0
  ent_schedule: constant
  vf_coef: 0.5
  net_arch:
  - 64
  - 64
  activation: tanh
  log_std_init: 0.0
  ortho_init: true
  encoder: auto
  features_dim: 256
  lstm_hidden_size: null
  sequence_length: 64
  shared: encoder
  sticky_actions: 0.0
  terminal_on_life_loss: true
  noop_max: 30
  fire_on_reset: true
  eval_every: null
  eval_episodes: 10
  eval_env: null
  save_every: null
  log_info: []
  learner: auto
  device: auto
  dtype: float32
  threads: null
  workers: 0
  overlap: false
  step_timeout: null
recipes:
  default-discrete:
    normalize_reward: true
  default-continuous:
    normalize_obs: true
    normalize_reward: true
  sb3: {}
  classic:
    n_envs: 4
    n_steps: 128
    batch_size: 128
    n_epochs: 4
    learning_rate: 0.00025
    lr_schedule: linear
    clip_range_vf: 0.2
    vf_clip_loss: max
    ent_coef: 0.01
    vf_coef: 0.25
  continuous:
    normalize_obs: true
    normalize_reward: true
    lr_schedule: linear
    clip_range_vf: 0.2
    vf_clip_loss: max
    vf_coef: 0.25
  atari:
    n_envs: 8
    clip_reward: true
    n_steps: 128
    batch_size: 256
    n_epochs: 4
    learning_rate: 0.00025
    lr_schedule: linear
    clip_range: 0.1
    clip_range_vf: 0.1
    vf_clip_loss: max
    ent_coef: 0.01
    vf_coef: 0.25
  ml-agents:
    max_grad_norm: .inf
    clip_range_vf: same
    vf_clip_loss: max
    activation: silu
    shared: none
without_a_recipe:
  CartPole-v1:
    normalize_reward: true
  Pendulum-v1:
    normalize_obs: true
    normalize_reward: true
  paceline/Goal1DImage-v0:
    normalize_obs: true
    normalize_reward: true
    net_arch: []
    features_dim: 512
  ALE/Pong-v5:
    n_envs: 8
    frame_skip: 4
    frame_stack: 4
    clip_reward: true
    n_steps: 128
    batch_size: 256
    n_epochs: 4
    learning_rate: 0.00025
    lr_schedule: linear
    clip_range: 0.1
    clip_range_vf: 0.1
    vf_clip_loss: max
    ent_coef: 0.01
    vf_coef: 0.25
    net_arch: []
    features_dim: 512
