# A file in RL Zoo's format.
default: &base
  policy: 'MlpPolicy'
  n_timesteps: !!float 1e3

CartPole-v1:
  <<: *base
  n_timesteps: !!float 6.4e1
  n_envs: 2
  n_steps: 16
  batch_size: 32
  learning_rate: lin_2e-3
  clip_range: lin_0.3
  frame_stack: 2
  normalize: "{'norm_obs': True, 'norm_reward': False, 'clip_obs': 5}"
  env_wrapper:
    - gymnasium.wrappers.ClipReward:
        max_reward: 0.5
  policy_kwargs: "dict(
                    ortho_init=False,
                    activation_fn=nn.GELU,
                    net_arch=dict(pi=[8], vf=[4, 4])
                  )"

Pendulum-v1:
  <<: *base
  gamma: 0.9
  use_sde: True
  sde_sample_freq: 4
  callback: my.Callback
  policy_kwargs: "dict(log_std_init=-2, net_arch=[8], optimizer_class=RMSpropTFLike)"

atari:
  <<: *base
  policy: 'CnnPolicy'
  frame_stack: 4
  env_wrapper:
    - stable_baselines3.common.atari_wrappers.AtariWrapper:
        terminal_on_life_loss: False
