"""Start, watch and stop child processes. `child.Child` is the one way to run our code in one."""
