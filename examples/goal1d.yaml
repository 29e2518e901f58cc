# The settings of ML-Agents' PPO speed test, as one of its trainer files.
behaviors:
  Goal1D:
    trainer_type: ppo
    hyperparameters:
      batch_size: 256
      buffer_size: 1024
      learning_rate: 5.0e-3
      learning_rate_schedule: constant
    network_settings:
      hidden_units: 32
      num_layers: 1
    max_steps: 20000
