"""Compute a suite's scores from its runs, as the data that `--json` prints."""

import itertools
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from paceline.bench.planning.plan import Plan
from paceline.bench.planning.reference_scores import ReferenceScores
from paceline.bench.planning.suite import Suite
from paceline.bench.results import notes, statistics
from paceline.bench.results.summaries import RunSummary

_AGGREGATES = {"iqm": statistics.iqm, "median": statistics.median, "mean": statistics.mean}


class _Scale(NamedTuple):
    """Normalises returns, so that those of different environments can be aggregated."""

    name: str
    bounds: dict[str, tuple[float, float]]
    """For each environment, the returns that count as 0 and as 1."""

    def apply(self, env: str, returns: Any) -> statistics.Floats:
        low, high = self.bounds[env]
        return np.asarray((np.asarray(returns) - low) / (high - low), float)


def score(plan: Plan, runs: Sequence[RunSummary]) -> dict[str, Any]:
    """Score a plan's runs. `algo`, `envs` and `aggregate` repeat those of the first variant."""
    references = {env: scores for env, scores in plan.suite.envs.items() if env in plan.seeds}
    scale = _choose_scale(plan, references)
    grouped_runs: dict[tuple[str, str], list[RunSummary]] = {}
    for run in runs:
        grouped_runs.setdefault((run.job.variant, run.job.env), []).append(run)

    variants: dict[str, dict[str, Any]] = {}
    for name, variant in plan.suite.variants.items():
        envs = {
            env: _env_scores(
                plan.suite, grouped_runs[name, env], scores.for_algorithm(variant.algo)
            )
            for env, scores in references.items()
        }
        variants[name] = {"algo": variant.algo, "envs": envs, "aggregate": _aggregate(envs, scale)}
    first_variant = next(iter(variants.values()))

    deviations = list(notes.deviations(plan, runs))
    return {
        "suite": plan.suite.name,
        "steps": plan.steps,
        "score": plan.suite.score,
        "is_complete": not deviations,
        "notes": [*deviations, *notes.remarks(plan, references, runs)],
        **first_variant,
        "variants": {} if "" in variants else variants,
        "improvements": list(_improvements(variants)),
        "failed": [_run_data(run) for run in runs if run.has_failed],
        "runs": [_run_data(run) for run in runs],
    }


def _run_data(run: RunSummary) -> dict[str, Any]:
    fields = run._asdict()
    job = fields.pop("job")
    return {
        "env": job.env,
        "variant": job.variant or None,
        "algo": job.algo,
        "seed": job.seed,
        "path": job.path.as_posix(),
        "budget": job.steps,
        **fields,
    }


def _env_scores(suite: Suite, runs: list[RunSummary], reference: ReferenceScores) -> dict[str, Any]:
    """Summarise the seeds of one variant on one environment."""
    scored = [run for run in runs if run.score(suite) is not None]
    returns = np.array([run.score(suite) for run in scored], float)
    rates = [run.steps_per_s for run in runs if run.state == "finished" and run.steps_per_s]
    mean = float(returns.mean()) if scored else None
    human_normalized = None
    human_bounds = _human_bounds(reference)
    if mean is not None and human_bounds is not None:
        random, human = human_bounds
        human_normalized = (mean - random) / (human - random)
    return {
        "mean_return": mean,
        "std_return": float(returns.std(ddof=1)) if len(scored) > 1 else None,
        "returns": returns.tolist(),
        "seeds": [run.job.seed for run in scored],
        "planned": len(runs),
        "steps_per_s": float(np.mean(rates)) if rates else None,
        "published": reference.published,
        "published_std": reference.published_std,
        "human_normalized": human_normalized,
        "rllib_target": reference.rllib_target,
    }


def _human_bounds(reference: ReferenceScores) -> tuple[float, float] | None:
    """Return the random and the human score, if both are known and they differ."""
    if reference.random is None or reference.human is None or reference.random == reference.human:
        return None
    return reference.random, reference.human


def _choose_scale(plan: Plan, references: dict[str, ReferenceScores]) -> _Scale:
    """Take the first scale that all environments have: the suite's, human, published, or raw.

    Variants share the scale, so it can be that of the published scores only for one algorithm.
    """
    if plan.suite.scale:
        low, high = plan.suite.scale
        name = f"returns scaled so that {low:g} is 0 and {high:g} is 1"
        return _Scale(name, dict.fromkeys(references, (low, high)))

    algo, *other_algos = {variant.algo for variant in plan.suite.variants.values()}
    human = {}
    relative = {}
    for env, reference in references.items():
        if bounds := _human_bounds(reference):
            human[env] = bounds
        if published := reference.for_algorithm(algo).published:
            # This gives 1 + (return - published) / |published|, so higher is always better.
            relative[env] = (published - abs(published), published)
    if len(human) == len(references):
        return _Scale("human-normalised scores", human)
    if len(relative) == len(references) and not other_algos:
        return _Scale("returns relative to the published, which is 1", relative)
    return _Scale("raw returns", dict.fromkeys(references, (0, 1)))


def _aggregate(envs: dict[str, dict[str, Any]], scale: _Scale) -> dict[str, Any] | None:
    """Aggregate one variant over the environments that have a score. Return None if none has."""
    scored = {env: results for env, results in envs.items() if results["returns"]}
    if not scored:
        return None
    scores = [scale.apply(env, results["returns"]) for env, results in scored.items()]
    published = None
    if all(results["published"] is not None for results in scored.values()):
        published = [scale.apply(env, [results["published"]]) for env, results in scored.items()]

    scored_runs = sum(map(len, scores))
    planned_runs = sum(results["planned"] for results in envs.values())
    data: dict[str, Any] = {
        "of": scale.name,
        "envs": len(scores),
        "runs": scored_runs,
        "planned": planned_runs,
        "is_partial": scored_runs < planned_runs,
    }
    for name, statistic in _AGGREGATES.items():
        data[name] = statistics.estimate(statistic, scores)._asdict()
        # An IQM needs every run's score, and only the means over seeds were published.
        if published is None or name == "iqm":
            data[name]["published"] = None
        else:
            data[name]["published"] = float(statistic(published))
    return data


def _improvements(variants: dict[str, dict[str, Any]]) -> Iterator[dict[str, Any]]:
    """For each pair of variants, estimate the probability that the later beats the earlier."""
    for (baseline_name, baseline), (name, variant) in itertools.combinations(variants.items(), 2):
        shared_envs = [
            env
            for env in baseline["envs"]
            if baseline["envs"][env]["returns"] and variant["envs"][env]["returns"]
        ]
        if not shared_envs:
            continue
        estimate = statistics.estimate(
            statistics.probability_of_improvement,
            [np.array(variant["envs"][env]["returns"]) for env in shared_envs],
            [np.array(baseline["envs"][env]["returns"]) for env in shared_envs],
        )
        yield {
            "variant": name,
            "over": baseline_name,
            "envs": len(shared_envs),
            "is_partial": variant["aggregate"]["is_partial"] or baseline["aggregate"]["is_partial"],
            **estimate._asdict(),
        }
