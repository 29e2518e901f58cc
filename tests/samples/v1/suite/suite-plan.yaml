suite:
  name: sample
  envs:
    Pendulum-v1:
      published: -150.0
      published_std: 10.0
  steps: 256
  seeds: 2
  variants:
    ? ''
    : recipe: null
      settings:
        n_steps: 128
        net_arch:
        - 2
        max_grad_norm: .inf
        env_kwargs:
          g: 9.81
  scale: null
  notes: []
steps: 256
overrides: {}
seeds:
  Pendulum-v1: 2
format_version: 1
