"""Profile a job, which is a process and all of its Python descendants."""
