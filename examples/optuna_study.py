"""Tune PPO on CartPole with Optuna, and prune the trials that lag. Needs `pip install optuna`.

python examples/optuna_study.py [TRIALS]
"""

import sys

import optuna

from paceline import PPO

STEPS = 20_000


def objective(trial):
    def report(_agent, metrics):
        if "eval_mean_return" in metrics:
            trial.report(metrics["eval_mean_return"], metrics["steps"])
            if trial.should_prune():
                raise optuna.TrialPruned

    settings = {
        "learning_rate": trial.suggest_float("learning_rate", 1e-5, 1e-1, log=True),
        "n_epochs": trial.suggest_int("n_epochs", 1, 10),
        "gae_lambda": trial.suggest_float("gae_lambda", 0.8, 1),
    }
    with PPO(
        "CartPole-v1", n_steps=500, eval_every=4000, eval_episodes=3, seed=1, **settings
    ) as agent:
        agent.learn(STEPS, callback=report, progress=False)
        return agent.evaluate(episodes=5, seed=1).mean_return


def study(trials):
    found = optuna.create_study(
        direction="maximize",
        sampler=optuna.samplers.TPESampler(seed=1),
        pruner=optuna.pruners.MedianPruner(n_startup_trials=2),
    )
    found.optimize(objective, trials, catch=FloatingPointError)  # A trial that diverges just fails.
    return found


if __name__ == "__main__":
    result = study(int(sys.argv[1]) if len(sys.argv) > 1 else 30)
    print(f"Best mean return {result.best_value:.0f}, with {result.best_params}")
