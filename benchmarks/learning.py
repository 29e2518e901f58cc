"""With no settings given, at least 4 of 5 seeds must reach each target; also with overlap."""

from concurrent.futures import ThreadPoolExecutor

from benchmarks.harness import CORES, Program, verdict

TARGETS = [
    ("CartPole-v1", 475, 200_000),
    ("Acrobot-v1", -100, 500_000),
    ("Pendulum-v1", -250, 500_000),
    ("LunarLander-v3", 200, 1_500_000),
]
SEEDS = range(1, 6)


def train(env, target, steps, seed, overlap):
    """Train for the whole budget, and note when the mean of 100 episodes first met the target."""
    from paceline import PPO

    reached = []

    def watch(_agent, metrics):
        if metrics["episodes"] >= 100 and metrics["mean_return"] >= target:
            reached.append(metrics["steps"])

    result = PPO(env, seed=seed, overlap=overlap).learn(steps, callback=watch, progress=False)
    return {"reached_at": min(reached, default=None), "return": result.mean_return}


def run(only, _rounds):
    for overlap in (False, True):
        for env, target, steps in TARGETS:
            name = f"{env} {'with' if overlap else 'without'} overlap"
            if only not in name:
                continue
            arguments = {"env": env, "target": target, "steps": steps, "overlap": overlap}
            with ThreadPoolExecutor(CORES) as pool:
                runs = list(
                    pool.map(Program.run, [Program(train, {**arguments, "seed": n}) for n in SEEDS])
                )
            reached = [run["reached_at"] for run in runs]
            print(f"\n{name}: {target} by {steps:,} steps")
            print(
                "  reached at:", *("never" if at is None else f"{at / 1000:.0f}k" for at in reached)
            )
            print("  final mean:", *(f"{run['return']:.0f}" for run in runs))
            passed = sum(at is not None for at in reached)
            yield verdict(f"  {passed} of {len(runs)} seeds", passed >= 4)
