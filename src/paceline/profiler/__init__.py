"""Measure where any RL program's time goes.

Hooks time the phases, and stack samples attribute that time to lines. `block` profiles a block of
code. For a whole program, `launch` starts Python with `boot/` on its path, which starts `program`.
`env_alone` profiles an environment with no program. Nothing else here imports NumPy, or a library
that it hooks.

Each of these folders uses only those above it:

- `hooking/` times the calls of environments and learners, into each thread's `ThreadReadings`.
- `sampling/` adds samples of each thread's stack to those readings, and traces a few steps.
- `attribution/` has the `LaneBuilder`, which turns one thread's readings into its lane.
- `monitoring/` has the `ProcessMonitor`, which runs all of this for one process.
- `jobs/` follows child processes, and joins the accounts of all processes into one.

`racing/` stands apart: it compares the wall times of two commands.
"""
