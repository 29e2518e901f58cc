env: unity:/opt/game/couriers
steps: 300
recipe: ml-agents
n_envs: 1
env_kwargs:
  time_scale: 10.0
env_parameters:
  speed:
    curriculum:
    - name: Slow
      value: 1.0
      completion_criteria:
        measure: progress
        behavior: Courier
        threshold: 0.1
    - name: Fast
      value:
        sampler_type: uniform
        sampler_parameters:
          min_value: 2.0
          max_value: 3.0
max_episode_steps: null
wrappers: []
obs_keys: []
vectorized: false
frame_skip: 1
frame_stack: 1
normalize_obs: false
clip_obs: 10.0
normalize_reward: false
reward_limit: 10.0
clip_reward: false
reward_scale: 1.0
n_steps: 16
batch_size: 32
n_epochs: 3
learning_rate: 0.0003
lr_schedule: linear to 1e-10
max_grad_norm: .inf
target_kl: null
seed: 1
gamma: 0.99
gae_lambda: 0.95
time_horizon: 64
normalize_advantage: true
clip_range: 0.2
clip_schedule: linear to 0.1
clip_range_vf: same
vf_clip_loss: max
ent_coef: 0.005
ent_schedule: linear to 1e-05
vf_coef: 0.5
net_arch:
- 4
- 4
activation: silu
log_std_init: 0.0
ortho_init: true
encoder: simple
features_dim: 4
lstm_hidden_size: null
sequence_length: 64
shared: none
critic_keys: []
policies: auto
policy_settings:
  Courier: {}
  Scout 2:
    normalize_obs: true
    batch_size: 8
    net_arch:
    - 3
    features_dim: 3
    update_every: 16
update_every: 64
fixed: {}
eval_fixed: {}
central_critic: false
sticky_actions: 0.0
terminal_on_life_loss: true
noop_max: 30
fire_on_reset: true
atari_protocol: sb3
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
hardware:
  cpu: AMD EPYC
  cores: 2
  memory_gb: 25
  system: Linux x86_64
format_version: 1
