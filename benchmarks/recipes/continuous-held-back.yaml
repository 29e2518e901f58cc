# These are kept out of all tuning, to show whether the recipes of SAC and TD3 carry over.
envs: [InvertedDoublePendulum-v5, Pusher-v5, dm_control/walker-walk]
steps: 100k
seeds: 2
variants:
  sac: {algo: sac}
  td3: {algo: td3}
