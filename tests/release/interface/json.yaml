# The keys and types of what each command prints with --json, and `to_dict()` returns.
# A list gives the shape of each of its items, and the key "*" that of each value of an object.

parts:
  durations: &durations
    total_s: number
    count: integer
    mean_s: number or null
    p50_s: number or null
    p90_s: number or null
    p99_s: number or null
    max_s: number or null
  phases: &phases
    setup: *durations
    env_step: *durations
    env_reset: {<<: *durations, hidden: integer}
    policy: *durations
    update: *durations
    render: *durations
    wait: *durations
    other: *durations
  code: &code {function: text, file: text, line: integer, self_s: number, total_s: number}
  change: &change {a_s: number or null, b_s: number or null, change_s: number, ratio: number or null}
  estimate: &estimate
    value: number
    low: number or null
    high: number or null
    published: number or null
  scores: &scores
    "*":
      mean_return: number or null
      std_return: number or null
      returns: [number]
      seeds: [integer]
      planned: integer
      steps_per_s: number or null
      published: number or null
      published_std: number or null
      human_normalized: number or null
      rllib_target: number or null
  aggregate: &aggregate
    iqm: *estimate
    median: *estimate
    mean: *estimate
    of: text
    envs: integer
    runs: integer
    planned: integer
    is_partial: boolean
  run_of_a_suite: &run_of_a_suite
    env: text
    variant: text or null
    seed: integer
    path: text
    budget: integer
    state: text
    steps: integer
    mean_return: number or null
    steps_per_s: number or null
    episodes: integer or null
    cause: text or null

# A phase of a profile, if any sample fell in it.
sampled_phase: {<<: *durations, functions: [*code], lines: [*code]}

account: &account
  wall_s: number or null
  steps: integer
  steps_per_s: number or null
  phases: *phases
  spans: {"*": *durations}
  findings:
    - id: text
      measured: text
      cost_s: number or null
      share: number or null
      where: text or null
      fix: text
      code: text or null
      race: text or null
  notes: [text]
  lanes:
    - name: text
      process: text
      wall_s: number
      cpu_s: number or null
      off_cpu_s: number or null
      ready_s: number or null
      phases: *phases
      spans: {"*": *durations}
  processes:
    - name: text
      wall_s: number
      cpu_s: number
      cores: integer
      compute_threads: integer
      gc_s: number
      peak_resident_bytes: integer or null

# What a callback gets in every iteration.
metrics: &metrics
  steps: integer
  iteration: integer
  episodes: integer
  mean_return: number or null
  mean_length: number or null
  policy_loss: number or null
  value_loss: number or null
  entropy: number or null
  approx_kl: number or null
  clip_fraction: number or null
  grad_norm: number or null
  explained_variance: number or null
  learning_rate: number
  clip_range: number
  ent_coef: number
  wall_s: number
  steps_per_s: number or null

report_of_a_run: &report_of_a_run
  <<: *account
  env: text
  mean_return: number or null
  best_eval: {steps: integer, mean_return: number}  # It is null without eval_every.
  metrics: *metrics

train: {<<: *report_of_a_run, out: text}

report_of_a_log: {<<: *account, broken_lines: integer, each_s: [number]}

eval:
  mean_return: number
  std_return: number
  episodes: integer
  mean_length: number
  returns: [number]
  success_rate: number or null

compare:
  a: {<<: *account, path: text}
  b: {<<: *account, path: text}
  per_step: boolean
  wall: *change
  phases: {"*": *change}
  spans: {"*": *change}
  unexplained_s: number or null

race:
  a: text
  b: text
  ratio: number
  low: number
  high: number
  faster: text or null
  rounds: integer
  a_s: [number]
  b_s: [number]

suite: &suite
  out: text
  suite: text
  steps: integer
  is_complete: boolean
  notes: [text]
  envs: *scores
  aggregate: *aggregate
  variants: {"*": {envs: *scores, aggregate: *aggregate}}
  improvements:
    - variant: text
      over: text
      envs: integer
      is_partial: boolean
      value: number
      low: number or null
      high: number or null
  runs: [*run_of_a_suite]
  failed: [*run_of_a_suite]

suite_without_scores: {<<: *suite, aggregate: "null"}
