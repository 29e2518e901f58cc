behaviors:
  Équilibre:
    trainer_type: ppo
    hyperparameters:
      batch_size: 64
      buffer_size: 12000
      learning_rate: 0.0001
      beta: 0.001
      learning_rate_schedule: linear
    network_settings:
      normalize: true
      hidden_units: 128
      num_layers: 2
      memory: {memory_size: 64, sequence_length: 16}
    reward_signals:
      extrinsic:
        gamma: 0.99
        strength: 1.0
    max_steps: 200000
    threaded: false
env_settings:
  num_envs: 4
