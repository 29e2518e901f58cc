# Réglages
env: Pendulum-v1
steps: 200000
recipe: continuous
learning_rate: 0.0001
lr_schedule: linear to 0.00001
n_envs: 4
normalize_obs: true
ortho_init: false
net_arch: {pi: [64], vf: [128, 128]}
encoder: auto
env_kwargs: {g: 9.81}
log_info: [traînée, lift]
