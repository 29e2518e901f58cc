"""Many agents: speed and returns against SB3 with SuperSuit, and games with a known good score.

A step is one agent's decision on both sides, and a return is one agent's.
"""

import statistics
from time import perf_counter

from benchmarks.harness import Program, at_each_thread_count, race, spread, thread_limits, verdict
from benchmarks.trainers import outcome

SPREAD = "mpe2.simple_spread_v4:parallel_env"
SPEAKER_LISTENER = "mpe2.simple_speaker_listener_v4:parallel_env"
TIC_TAC_TOE = "classic/tictactoe-v3"
_ROLLOUT = 3 * 2048
"""The decisions in one environment's rollout of simple_spread, at SB3's defaults."""
_EPISODES = 1000
_MAX_ADDED_US = 10


def paceline(steps, seed, n_envs, **settings):
    from paceline import PPO

    with PPO(SPREAD, recipe="sb3", seed=seed, n_envs=n_envs, **settings) as team:
        team.learn(n_envs * _ROLLOUT, progress=False)
        start = perf_counter()
        result = team.learn(steps, progress=False)
        return outcome(steps / (perf_counter() - start), result)


def sb3(steps, seed, n_envs, processes, episodes=0):
    """Each agent poses as an environment, as in PettingZoo's tutorial for SB3."""
    import supersuit
    from mpe2 import simple_spread_v4
    from stable_baselines3 import PPO
    from stable_baselines3.common.utils import set_random_seed
    from stable_baselines3.common.vec_env import VecMonitor

    set_random_seed(seed)  # SB3's own `seed` calls a method that SuperSuit's vector lacks.
    agents = supersuit.pettingzoo_env_to_vec_env_v1(simple_spread_v4.parallel_env())
    copies = supersuit.concat_vec_envs_v1(agents, n_envs, processes, "stable_baselines3")
    model = PPO("MlpPolicy", VecMonitor(copies), device="cpu")
    model.learn(n_envs * _ROLLOUT)
    start = perf_counter()
    model.learn(steps, reset_num_timesteps=False)
    rate = steps / (perf_counter() - start)
    copies.close()
    returns = [each["r"] for each in model.ep_info_buffer]
    if episodes:
        returns = [_play(model, simple_spread_v4.parallel_env(), each) for each in range(episodes)]
    return {"rate": rate, "return": statistics.fmean(returns)}


def _play(model, env, seed):
    """Return the mean over the agents of one episode's returns."""
    observations, _ = env.reset(seed=seed)
    total = 0.0
    while env.agents:
        actions, _ = model.predict([observations[each] for each in env.agents], deterministic=True)
        observations, rewards, *_ = env.step(dict(zip(env.agents, actions, strict=True)))
        total += statistics.fmean(rewards.values())
    return total


def _races(only, rounds):
    peer = [
        program
        for n_envs, processes in ((8, 0), (8, 2))
        for program in at_each_thread_count(
            sb3,
            {"steps": 8 * _ROLLOUT, "n_envs": n_envs, "processes": processes},
            f"{processes or 1} process{'es' if processes else ''}, ",
        )
    ]
    for title, settings, goal in (
        ("one process", {}, None),
        ("two workers", {"workers": 2}, 7),
    ):
        if only in f"speed, {title}":
            ours = Program(paceline, {"steps": 24 * _ROLLOUT, "n_envs": 8, **settings})
            contenders = {"paceline": [ours], "SB3": peer}
            title = f"simple_spread, 8 environments, {title}"
            yield race(title, contenders, rounds, peer="SB3", floor=3.5, goal=goal)


def _bare_loop_s(make_env, rows):
    """Step with actions that cost nothing to choose. Return the seconds and the decisions."""
    env = make_env()
    env.reset(seed=0)
    decisions = 0
    start = perf_counter()
    for row in range(rows):
        decisions += len(env.agents)
        env.step(dict.fromkeys(env.agents, row % 5))
        if not env.agents:
            env.reset()
    return perf_counter() - start, decisions


def _added_time(rounds):
    """Short turns of both sides alternate, so that the host's changes of speed cancel out."""
    from mpe2 import simple_spread_v4

    from paceline import PPO

    added = []
    with PPO(SPREAD, recipe="sb3", seed=0) as team:
        before = team.learn(_ROLLOUT, progress=False).profile
        for _ in range(7 * rounds):
            bare_s, decisions = _bare_loop_s(simple_spread_v4.parallel_env, 2048)
            start = perf_counter()
            after = team.learn(decisions, progress=False).profile
            wall_s = perf_counter() - start
            update_s = after.phases["update"].total_s - before.phases["update"].total_s
            added.append((wall_s - update_s - bare_s) / decisions * 1e6)
            before = after
    text = (
        f"\nAdded to a bare loop's {bare_s / decisions * 1e6:.0f} us a decision, beside the update"
    )
    text += f": {spread(added, '{:.1f}')} us, limit {_MAX_ADDED_US}"
    return verdict(text, statistics.median(added) <= _MAX_ADDED_US)


def run(only, rounds):
    yield from _races(only, rounds)
    if only in "added time":
        yield _added_time(rounds)


def _listed(scores, form="{:.1f}"):
    return f"{form.format(statistics.fmean(scores))} ({', '.join(map(form.format, scores))})"


def _tic_tac_toe(seeds, ent_coef):
    from paceline import PPO

    wins = []
    for seed in seeds:
        with PPO(TIC_TAC_TOE, seed=seed, ent_coef=ent_coef) as team:
            team.learn(progress=False)
            returns = team.evaluate(_EPISODES, fixed={"player_2": "random"}).returns
            wins.append(returns.count(1) / _EPISODES)
    text = (
        f"  tic-tac-toe, ent_coef={ent_coef}, wins against random moves: {_listed(wins, '{:.1%}')}"
    )
    return verdict(text, min(wins) >= 0.9)


def spread_that_terminates():
    """simple_spread as SB3 sees it through SuperSuit, with the time limit as a termination."""
    from mpe2 import simple_spread_v4
    from pettingzoo.utils import BaseParallelWrapper

    class Terminating(BaseParallelWrapper):
        def step(self, actions):
            observations, rewards, terminations, truncations, infos = self.env.step(actions)
            return observations, rewards, truncations, terminations, infos

    return Terminating(simple_spread_v4.parallel_env())


_AGAINST_SB3 = [
    ("recipe mpe", SPREAD, {"recipe": "mpe"}),
    ("recipe default-discrete", SPREAD, {"recipe": "default-discrete"}),
    ("SB3's settings", SPREAD, {"recipe": "sb3"}),
    ("SB3's settings, and its termination", spread_that_terminates, {"recipe": "sb3"}),
    ("SB3's settings, with gamma=0.9", SPREAD, {"recipe": "sb3", "gamma": 0.9}),
]


def score_at_sb3s_steps(env, seed, settings):
    from paceline import PPO

    with PPO(env, seed=seed, **settings) as team:
        team.learn(80 * _ROLLOUT, progress=False)
        return team.evaluate(_EPISODES).mean_return


def _against_sb3(seeds):
    """Each side trains for 80 of SB3's rollouts, and then plays its likeliest actions."""
    work = {"steps": 79 * _ROLLOUT, "n_envs": 1, "processes": 0, "episodes": _EPISODES}
    runs = [Program(sb3, {**work, "seed": seed}, "", thread_limits(1)).run() for seed in seeds]
    theirs = [run["return"] for run in runs]
    print(f"  simple_spread, {80 * _ROLLOUT:,} steps, SB3: {_listed(theirs)}", flush=True)
    for title, env, settings in _AGAINST_SB3:
        ours = [score_at_sb3s_steps(env, seed, settings) for seed in seeds]
        text = f"    paceline, {title}: {_listed(ours)}"
        yield verdict(text, statistics.fmean(ours) >= statistics.fmean(theirs))


def _with_recipe(env, steps, least, seeds, central_critic):
    from paceline import PPO

    scores = []
    for seed in seeds:
        with PPO(env, recipe="mpe", seed=seed, central_critic=central_critic) as team:
            team.learn(steps, progress=False)
            scores.append(team.evaluate(_EPISODES).mean_return)
            at_random = dict.fromkeys(team.evaluate(1).policies, "random")
            baseline = team.evaluate(_EPISODES, fixed=at_random).mean_return
    critic = "a central critic" if central_critic else "its own critic"
    text = f"  {env}, {steps} steps, {critic}: {_listed(scores)}; random play {baseline:.1f}"
    return verdict(f"{text}, target {least}", statistics.fmean(scores) >= least)


def run_learning(only, rounds):
    seeds = range(1, rounds + 1)
    print("\nMany agents: the mean over the seeds, and each seed's")
    if only in "tic-tac-toe":
        yield _tic_tac_toe(seeds, ent_coef=0)
        yield _tic_tac_toe(seeds, ent_coef=0.05)
    if only in "against SB3":
        yield from _against_sb3(seeds)
    for env, steps, least in ((SPEAKER_LISTENER, "500k", -15), (SPREAD, "3M", -10)):
        for central_critic in (False, True):
            if only in f"{env}, {'central' if central_critic else 'own'} critic":
                yield _with_recipe(env, steps, least, seeds, central_critic)
