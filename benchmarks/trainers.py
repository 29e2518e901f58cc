"""The same training in each library.

Each trains for one rollout as its set-up, which covers compilation, and is then timed by the wall
clock for `steps` more. With `per_minibatch`, only the epochs are timed, and the rate counts
minibatches. Libraries are imported inside, so that each process holds only its own.
"""

import functools
import statistics
from time import perf_counter


def make_env(name):
    if name.startswith("dm_control/"):
        from paceline import make

        return make(name)
    import gymnasium

    return gymnasium.make(name)


def make_unit_range_env(name):
    """rl-tools insists on these bounds. A rescaling wrapper would slow it down."""
    from gymnasium.spaces import Box

    made = make_env(name)
    made.action_space = Box(-1, 1, made.action_space.shape)
    return made


def timed_rate(learn, steps, work, only=None):
    """Time `learn(steps)`, or only the calls within it of a method, given as (owner, name)."""
    learn(work["n_envs"] * work["n_steps"])
    if not only:
        start = perf_counter()
        learn(steps)
        return steps / (perf_counter() - start)
    seconds, original = [], getattr(*only)

    def timed(*arguments):
        start = perf_counter()
        result = original(*arguments)
        seconds.append(perf_counter() - start)
        return result

    setattr(*only, timed)
    learn(steps)
    return steps / work["batch_size"] * work["n_epochs"] / sum(seconds)


def paceline(env, steps, seed, per_minibatch=False, **work):
    from paceline import PPO
    from paceline.algorithms.ppo.fused.learner import FusedLearner

    results = []
    with PPO(env, recipe="sb3", seed=seed, **work) as agent:

        def learn(count):
            results.append(agent.learn(count, progress=False))

        rate = timed_rate(learn, steps, work, per_minibatch and (FusedLearner, "update"))
    return outcome(rate, results[-1])


def outcome(rate, result):
    """With the shares of our time, from the run's own account."""
    lane, whole = result.profile.lanes[0], result.profile.working_s
    shares = {"environment": environment_seconds(result.profile) / whole}
    shares |= {phase: lane.seconds(phase) / whole for phase in ("policy", "update", "other")}
    return {"rate": rate, "return": result.mean_return, "shares": shares}


def environment_seconds(account):
    """With workers, those of the busiest."""
    return max(lane.seconds("env_step", "env_reset") for lane in account.lanes)


def sb3_style(algorithm, env, steps, seed, per_minibatch=False, policy="MlpPolicy", **work):
    from gymnasium.spaces import Dict
    from stable_baselines3.common.env_util import make_vec_env

    venv = make_vec_env(functools.partial(make_env, env), work["n_envs"], seed)
    model = algorithm(
        "MultiInputPolicy" if isinstance(venv.observation_space, Dict) else policy,
        venv,
        **{name: work[name] for name in ("n_steps", "batch_size", "n_epochs")},
        policy_kwargs={"net_arch": work["net_arch"]},
        seed=seed,
        device="cpu",
    )
    learn = functools.partial(model.learn, reset_num_timesteps=False)
    rate = timed_rate(learn, steps, work, per_minibatch and (model, "train"))
    returns = [float(episode["r"]) for episode in model.ep_info_buffer]
    return {"rate": rate, "return": statistics.fmean(returns) if returns else None}


def sb3(**arguments):
    from stable_baselines3 import PPO

    return sb3_style(PPO, **arguments)


def sbx(**arguments):
    from sbx import PPO

    return sb3_style(PPO, **arguments)


def rl_tools(env, steps, seed, **work):
    """rl-tools keeps no training returns, so this gives those of 10 deterministic episodes."""
    import rltools

    rollout = work["n_envs"] * work["n_steps"]
    network = {"HIDDEN_DIM": work["net_arch"][0], "NUM_LAYERS": len(work["net_arch"]) + 1}
    network["ACTIVATION_FUNCTION"] = "FAST_TANH"
    module = rltools.PPO(
        lambda: make_unit_range_env(env),
        interface_name="paceline_benchmark",
        enable_evaluation=False,
        TOTAL_STEP_LIMIT=10**8,
        N_ENVIRONMENTS=work["n_envs"],
        ON_POLICY_RUNNER_STEPS_PER_ENV=work["n_steps"],
        BATCH_SIZE=work["batch_size"],
        N_EPOCHS=work["n_epochs"],
        OPTIMIZER_ALPHA=3e-4,
        INITIAL_ACTION_STD=1.0,
        ACTION_ENTROPY_COEFFICIENT=0.0,
        **{
            f"{role}_{key}": value for role in ("ACTOR", "CRITIC") for key, value in network.items()
        },
    )
    state = module.State(seed)

    def learn(count):
        for _ in range(count // rollout):
            state.step()

    rate = timed_rate(learn, steps, work)
    simulator, total = make_env(env), 0.0
    for episode in range(10):
        observation, done = simulator.reset(seed=episode)[0], False
        while not done:
            observation, reward, terminated, truncated, _ = simulator.step(
                state.action(observation)
            )
            total, done = total + float(reward), terminated or truncated
    return {"rate": rate, "return": total / 10}


def ready_made_actions(env, steps, seed):
    env.action_space.seed(seed)
    return [env.action_space.sample() for _ in range(steps)]


def bare_loop(env, actions):
    """The seconds that stepping takes with nothing else to do."""
    start = perf_counter()
    env.reset()
    for action in actions:
        _, _, terminated, truncated, _ = env.step(action)
        if terminated or truncated:
            env.reset()
    return perf_counter() - start


def bare(env, steps, seed, **_):
    """With no more wrappers than paceline trains on."""
    from paceline.envs.make import EnvSource

    simulator = EnvSource(env).open(0, skip_order_check=True)
    simulator.reset(seed=seed)
    return {"rate": steps / bare_loop(simulator, ready_made_actions(simulator, steps, seed))}
