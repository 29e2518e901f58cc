"""Workers never change what is learned."""

import pytest
from toys import bits, quick, train

PENDULUM = {"n_envs": 5, "max_episode_steps": 23, "net_arch": [64, 64]}


def result_of(env, **settings):
    """The weights and the metrics of a short run, without the metrics that depend on time."""
    with quick(env, **settings) as agent:
        rows = train(agent, 1001)
    return bits(agent), [{**row, "wall_s": 0, "steps_per_s": 0} for row in rows]


def test_a_worker_process_gives_the_same_result_as_no_worker():
    """This is the one test with a real worker that is not marked as slow."""
    assert result_of("Pendulum-v1", workers=1, **PENDULUM) == result_of("Pendulum-v1", **PENDULUM)


@pytest.mark.slow
@pytest.mark.extras
def test_workers_never_change_the_result_of_dm_control(threads, workers):
    settings = {"env": "dm_control/reacher-easy", "n_envs": 3, "frame_skip": 2, "frame_stack": 2}
    none, one = (result_of(workers=count, **settings) for count in (0, 1))
    workers.in_threads.remove("worker 1")  # A new process has to set up MuJoCo for itself.
    assert none == one == result_of(workers=2, **settings)
