# Three cooperative tasks of the multi-agent particle environments (MPE), from the package mpe2.
steps: 3M
seeds: 3
recipe: mpe
envs: [
  mpe2.simple_spread_v4:parallel_env,
  mpe2.simple_speaker_listener_v4:parallel_env,
  mpe2.simple_reference_v3:parallel_env,
]
notes:
  - Steps are the decisions of all agents, and a return is one agent's.
