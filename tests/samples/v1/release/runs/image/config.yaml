env: paceline/Goal1DImage-v0
steps: 64
recipe: default-continuous
n_envs: 1
env_kwargs: {}
max_episode_steps: 12
frame_skip: 1
frame_stack: 1
normalize_obs: true
normalize_reward: true
clip_reward: false
reward_scale: 1.0
n_steps: 16
batch_size: 16
n_epochs: 2
learning_rate: 0.01
lr_schedule: constant
max_grad_norm: 0.5
target_kl: null
seed: 1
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
- 4
activation: tanh
log_std_init: 0.0
ortho_init: false
encoder:
- - 2
  - 4
  - 4
  - 0
- - 2
  - 3
  - 1
  - 1
features_dim: 4
lstm_hidden_size: null
sequence_length: 64
shared: all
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
versions:
  paceline: 0.1.0
  python: 3.11.7
  numpy: 2.4.6
  numba: 0.68.1
  gymnasium: 1.4.0
  torch: 2.13.0+cpu
  ale_py: 0.12.1
hardware:
  cpu: AMD EPYC
  cores: 2
  memory_gb: 25
  system: Linux x86_64
format_version: 1
