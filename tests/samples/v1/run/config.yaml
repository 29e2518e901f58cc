env: Pendulum-v1
steps: 256
recipe: default-continuous
n_envs: 2
env_kwargs: {}
max_episode_steps: 50
frame_skip: 1
frame_stack: 1
normalize_obs: true
normalize_reward: true
n_steps: 32
batch_size: 32
n_epochs: 2
learning_rate: 0.0003
lr_schedule: constant
max_grad_norm: 0.5
target_kl: null
seed: 1
gamma: 0.99
gae_lambda: 0.95
normalize_advantage: true
clip_range: 0.2
clip_schedule: constant
clip_range_vf: null
vf_clip_loss: clipped
ent_coef: 0.0
ent_schedule: constant
vf_coef: 0.5
net_arch:
  pi:
  - 4
  vf:
  - 3
  - 2
activation: tanh
log_std_init: 0.0
ortho_init: false
learner: auto
device: auto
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
hardware:
  cpu: AMD EPYC
  cores: 2
  memory_gb: 25
  system: Linux x86_64
format_version: 1
