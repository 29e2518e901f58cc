"""Observe other people's programs. Nothing here imports NumPy, or a library that it hooks.

`patches` puts `hooks` on environments as they are imported. The hooks write raw readings to each
thread's `track`, a `sampler` adds stacks, and a `ledger` turns both into a lane. A `tracker` does
all this for one process, and a `job` joins the processes' `parts`.
"""
