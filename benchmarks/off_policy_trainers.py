"""The same SAC, TD3 or DQN training in each library.

Each first trains past `learning_starts` as its set-up, which covers compilation and the fall of
DQN's epsilon, and is then timed by the wall clock for `steps` more. Libraries are imported inside,
so that each process holds only its own.
"""

import importlib
from time import perf_counter

from benchmarks.trainers import make_env, make_unit_range_env

_LEARNING_STARTS = 100


def _steady_rate(learn, steps):
    """`learn(count)` takes at least `count` more steps, and returns the total so far."""
    before = learn(_LEARNING_STARTS + steps // 8)
    start = perf_counter()
    after = learn(steps)
    return {"rate": (after - before) / (perf_counter() - start)}


def paceline(algorithm, env, steps, seed, **settings):
    agent_class = getattr(importlib.import_module("paceline"), algorithm)
    settings["learning_starts"] = _LEARNING_STARTS
    with agent_class(env, recipe="sb3", seed=seed, **settings) as agent:
        return _steady_rate(lambda count: agent.learn(count, progress=False).steps, steps)


def _sb3_style(library, algorithm, env, steps, seed, net_arch, **settings):
    model = getattr(importlib.import_module(library), algorithm)(
        "MlpPolicy",
        make_env(env),
        learning_starts=_LEARNING_STARTS,
        policy_kwargs={"net_arch": net_arch},
        seed=seed,
        device="cpu",
        **settings,
    )
    return _steady_rate(
        lambda count: model.learn(count, reset_num_timesteps=False).num_timesteps, steps
    )


def sb3(**arguments):
    return _sb3_style("stable_baselines3", **arguments)


def sbx(**arguments):
    return _sb3_style("sbx", **arguments)


def rl_tools(algorithm, env, steps, seed, net_arch, batch_size, learning_rate):
    import rltools

    network = {"HIDDEN_DIM": net_arch[0], "NUM_LAYERS": len(net_arch) + 1}
    network |= {"BATCH_SIZE": batch_size, "TRAINING_INTERVAL": 1}
    module = getattr(rltools, algorithm)(
        lambda: make_unit_range_env(env),
        interface_name="paceline_benchmark",
        enable_evaluation=False,
        STEP_LIMIT=10**8,  # Past this limit, a step returns at once and does nothing.
        REPLAY_BUFFER_CAP=10**6,
        N_WARMUP_STEPS=_LEARNING_STARTS,
        CRITIC_TARGET_UPDATE_INTERVAL=1,
        OPTIMIZER_ALPHA=learning_rate,
        ALPHA=1.0,
        **{
            f"{role}_{key}": value for role in ("ACTOR", "CRITIC") for key, value in network.items()
        },
    )
    state, total = module.State(seed), 0

    def learn(count):
        nonlocal total
        for _ in range(count):
            state.step()
        total += count
        return total

    return _steady_rate(learn, steps)
