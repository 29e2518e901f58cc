"""PPO's recipe `fast`: seconds to a good policy against the default's, and the workers' gain.

Seconds count from starting Python, with the compiler's cache warm. A target is reached at the end
of the first iteration after which the mean of the last 10, or 100, training episodes meets it.
"""

import functools
import math
import statistics
import time

from benchmarks.harness import Program, race, spread, verdict

_TASKS = {"LunarLander-v3": (200, 0.0), "CartPole-v1": (475, 200e-6)}
"""Each environment's target, and the seconds of computing that are added to its step."""
_WINDOWS = (10, 100)
_BUDGET = 1_500_000


def slowed(env, seconds):
    import gymnasium

    class Slowed(gymnasium.Wrapper):
        def step(self, action):
            end = time.perf_counter() + seconds
            while time.perf_counter() < end:
                pass
            return self.env.step(action)

    return Slowed(gymnasium.make(env, disable_env_checker=True))


def to_target(env, recipe, seed, launched):
    from paceline import PPO

    target, added_s = _TASKS[env]
    reached = {}

    def note(agent, _metrics):
        returns = agent._session.state.episodes.returns
        for window in _WINDOWS:
            if len(returns) >= window and statistics.fmean(returns[-window:]) >= target:
                reached.setdefault(window, (time.time() - launched, agent.steps))
        return len(reached) < len(_WINDOWS)

    source = functools.partial(slowed, env, added_s) if added_s else env
    with PPO(source, recipe=recipe, seed=seed) as agent:
        agent.learn(_BUDGET, callback=note, progress=False)
    return {"reached": [reached.get(window, (math.inf, math.inf)) for window in _WINDOWS]}


def collecting(workers, seed):
    """Steps a second, after one rollout of set-up."""
    from paceline import PPO

    env = functools.partial(slowed, "CartPole-v1", 500e-6)
    with PPO(env, recipe="fast", workers=workers, seed=seed) as agent:
        agent.learn(2048, progress=False)
        start = time.perf_counter()
        result = agent.learn(10_240, progress=False)
        return {"rate": 10_240 / (time.perf_counter() - start), "return": result.mean_return}


def _seconds_to_target(env):
    runs = {"fast": [], None: []}
    for seed in range(1, 6):
        for recipe in list(runs)[:: -1 if seed % 2 else 1]:
            arguments = {"env": env, "recipe": recipe, "seed": seed, "launched": time.time()}
            runs[recipe].append(Program(to_target, arguments).run()["reached"])
    for index, window in enumerate(_WINDOWS):
        print(f"\n{env}: to a mean of {_TASKS[env][0]} over {window} episodes, seeds 1 to 5")
        medians = {}
        for recipe, results in runs.items():
            seconds, steps = zip(*(each[index] for each in results), strict=True)
            medians[recipe] = statistics.median(seconds)
            print(f"  {recipe or 'default':<8}{spread(seconds, '{:.1f}')} s,", end=" ")
            print(f"{spread(steps, '{:,.0f}')} steps")
        ratio = medians[None] / medians["fast"]
        goal = "met" if ratio >= 4 else "missed"
        yield verdict(f"  {ratio:.2f}x sooner: floor 2x, goal 4x {goal}", ratio >= 2)


def run(only, rounds):
    Program(collecting, {"workers": 0, "seed": 0}).run()  # This fills the compiler's cache.
    for env in _TASKS:
        if only in env:
            yield from _seconds_to_target(env)
    if only in (name := "Workers on a step of 0.5 ms"):
        contenders = {
            "fast": [Program(collecting, {"workers": "auto"})],
            "one process": [Program(collecting, {"workers": 0})],
        }
        yield race(name, contenders, rounds, peer="one process", floor=1.6, goal=1.9)
