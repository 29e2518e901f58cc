# These are kept out of all tuning, to show whether DQN's recipe carries over.
envs: [FrozenLake8x8-v1, Blackjack-v1, benchmarks.discretized:inverted_double_pendulum]
steps: 100k
seeds: 2
algo: dqn
