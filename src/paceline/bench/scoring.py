"""A suite's scores as data, with all that a reader must know before comparing them."""

import itertools
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from paceline.base.errors import brief
from paceline.bench import statistics
from paceline.bench.job import FREE
from paceline.bench.plan import Plan
from paceline.bench.references import Reference
from paceline.bench.standings import Standing
from paceline.bench.suite import Variant
from paceline.runs.episodes import WINDOW
from paceline.settings.recipes import Kind
from paceline.settings.references import label
from paceline.settings.request import Request
from paceline.settings.schema import FIELDS, parse_settings, to_plain

_AGGREGATES = {"iqm": statistics.iqm, "median": statistics.median, "mean": statistics.mean}
_RLLIB = (
    "RLlib's targets are Rainbow's scores at 200M frames from human starts: context, and no pass "
    "mark for PPO."
)


class _Scale(NamedTuple):
    name: str
    ends: dict[str, tuple[float, float]]
    """The returns that count as 0 and as 1."""

    def apply(self, env: str, returns: Any) -> statistics.Floats:
        low, high = self.ends[env]
        return np.asarray((np.asarray(returns) - low) / (high - low), float)


def score(plan: Plan, standings: Sequence[Standing]) -> dict[str, Any]:
    """What `--json` prints. `envs` and `aggregate` are those of the first variant."""
    references = {env: each for env, each in plan.suite.envs.items() if env in plan.seeds}
    scale = _scale_of(plan, references)
    runs: dict[tuple[str, str], list[Standing]] = {}
    for each in standings:
        runs.setdefault((each.job.variant, each.job.env), []).append(each)
    variants: dict[str, dict[str, Any]] = {}
    for name in plan.suite.variants:
        envs = {env: _env_scores(runs[name, env], each) for env, each in references.items()}
        variants[name] = {"envs": envs, "aggregate": _aggregate(envs, scale)}
    shortfalls = list(_shortfalls(plan, standings))
    return {
        "suite": plan.suite.name,
        "steps": plan.steps,
        "is_complete": not shortfalls,
        "notes": [*shortfalls, *_context(plan, references, standings)],
        **next(iter(variants.values())),
        "variants": {} if "" in variants else variants,
        "improvements": list(_improvements(variants)),
        "failed": [_run(each) for each in standings if each.has_failed],
        "runs": [_run(each) for each in standings],
    }


def _run(standing: Standing) -> dict[str, Any]:
    job = standing.job
    names = {"env": job.env, "variant": job.variant or None, "seed": job.seed}
    figures = {key: value for key, value in standing._asdict().items() if key != "job"}
    return {**names, "path": job.path.as_posix(), "budget": job.steps, **figures}


def _is_scored(run: Standing) -> bool:
    return run.state == "finished" and run.mean_return is not None


def _env_scores(runs: list[Standing], reference: Reference) -> dict[str, Any]:
    scored = [each for each in runs if _is_scored(each)]
    returns = np.array([each.mean_return for each in scored], float)
    rates = [each.steps_per_s for each in runs if each.state == "finished" and each.steps_per_s]
    mean = float(returns.mean()) if scored else None
    human = _human_ends(reference)
    return {
        "mean_return": mean,
        "std_return": float(returns.std(ddof=1)) if len(scored) > 1 else None,
        "returns": returns.tolist(),
        "seeds": [each.job.seed for each in scored],
        "planned": len(runs),
        "steps_per_s": float(np.mean(rates)) if rates else None,
        "published": reference.published,
        "published_std": reference.published_std,
        "human_normalized": (
            None if mean is None or human is None else (mean - human[0]) / (human[1] - human[0])
        ),
        "rllib_target": reference.rllib_target,
    }


def _human_ends(reference: Reference) -> tuple[float, float] | None:
    low, high = reference.random, reference.human
    return None if low is None or high is None or low == high else (low, high)


def _scale_of(plan: Plan, references: dict[str, Reference]) -> _Scale:
    """The first that every environment has."""
    if plan.suite.scale:
        low, high = plan.suite.scale
        name = f"returns scaled so that {low:g} is 0 and {high:g} is 1"
        return _Scale(name, dict.fromkeys(references, (low, high)))
    human = {env: ends for env, each in references.items() if (ends := _human_ends(each))}
    if len(human) == len(references):
        return _Scale("human-normalised scores", human)
    published = {env: each.published for env, each in references.items() if each.published}
    if len(published) == len(references):
        relative = {env: (each - abs(each), each) for env, each in published.items()}
        return _Scale("returns relative to the published, which is 1", relative)
    return _Scale("raw returns", dict.fromkeys(references, (0, 1)))


def _aggregate(envs: dict[str, dict[str, Any]], scale: _Scale) -> dict[str, Any] | None:
    scored = {env: each for env, each in envs.items() if each["returns"]}
    if not scored:
        return None
    scores = [scale.apply(env, each["returns"]) for env, each in scored.items()]
    data: dict[str, Any] = {"of": scale.name, "envs": len(scores), "runs": sum(map(len, scores))}
    data["planned"] = sum(each["planned"] for each in envs.values())
    data["is_partial"] = data["runs"] < data["planned"]
    has_published = all(each["published"] is not None for each in scored.values())
    published = [scale.apply(e, [each["published"]]) for e, each in scored.items() if has_published]
    for name, statistic in _AGGREGATES.items():
        data[name] = statistics.estimate(statistic, scores)._asdict()
        # An IQM needs the runs, and only their means were published.
        is_known = has_published and name != "iqm"
        data[name]["published"] = float(statistic(published)) if is_known else None
    return data


def _improvements(variants: dict[str, dict[str, Any]]) -> Iterator[dict[str, Any]]:
    for (over, theirs), (name, ours) in itertools.combinations(variants.items(), 2):
        both = [
            (ours["envs"][env]["returns"], each["returns"]) for env, each in theirs["envs"].items()
        ]
        if pairs := [(np.array(a), np.array(b)) for a, b in both if a and b]:
            found = statistics.estimate(statistics.improvement, *zip(*pairs, strict=True))
            is_partial = ours["aggregate"]["is_partial"] or theirs["aggregate"]["is_partial"]
            names = {"variant": name, "over": over, "envs": len(pairs), "is_partial": is_partial}
            yield names | found._asdict()


def _shortfalls(plan: Plan, standings: Sequence[Standing]) -> Iterator[str]:
    """Each way in which these results are not those of the suite as it is stated."""
    suite, total = plan.suite, len(standings)
    if plan.steps != suite.steps:
        how = "Shortened" if plan.steps < suite.steps else "Lengthened"
        yield f"{how} budget: {plan.steps:,} steps a run, where the suite has {suite.steps:,}."
    changed = {
        name
        for variant, now in zip(suite.variants.values(), plan.variants.values(), strict=True)
        for env in plan.seeds
        for name in _changed(env, variant, now)
    }
    if given := [f"{k}={brief(v)}" for k, v in plan.overrides.items() if k in changed]:
        yield f"Changed protocol: {', '.join(given)}."
    if len(plan.seeds) < len(suite.envs):
        yield f"Only {len(plan.seeds)} of the suite's {len(suite.envs)} environments."
    if unfinished := sum(each.state != "finished" for each in standings):
        yield f"Missing runs: {unfinished:,} of {total:,} have not finished, and are not scored."
    if blank := sum(each.state == "finished" and not _is_scored(each) for each in standings):
        yield f"Missing scores: in {blank:,} of {total:,} runs no episode ended."
    for env in (env for env, digests in plan.sources.items() if len(digests) > 1):
        yield f"Changed environment: the file of {label(env)} was edited between its runs."
    if (fewest := min(plan.seeds.values())) == 1:
        yield "A single seed shows no spread, and gives no interval."
    elif fewest < suite.seeds:
        yield f"Only {fewest} seeds, where the suite has {suite.seeds}."


def _changed(env: str, first: Variant, second: Variant) -> set[str]:
    """For either kind of action, since without a recipe that chooses the defaults."""
    names = {"recipe"} if first.recipe != second.recipe else set()
    for kind in (Kind(continuous=False), Kind(continuous=True)):
        a, b = (
            to_plain(Request(env, None, each.recipe, parse_settings(each.settings)).settings(kind))
            for each in (first, second)
        )
        names |= {name for name in FIELDS if name not in FREE and a[name] != b[name]}
    return names


def _context(
    plan: Plan, references: dict[str, Reference], runs: Sequence[Standing]
) -> Iterator[str]:
    if few := sum(_is_scored(each) and (each.episodes or WINDOW) < WINDOW for each in runs):
        yield f"In {few:,} of {len(runs):,} runs the score is of fewer than {WINDOW} episodes."
    known = {env: each for env, each in references.items() if each.steps and each.recipe}
    for steps, recipe in sorted({(each.steps, each.recipe) for each in known.values()}):
        envs = [env for env, each in known.items() if (each.steps, each.recipe) == (steps, recipe)]
        is_same = steps == plan.steps and not any(
            _changed(env, Variant(recipe, {}), each)
            for env in envs
            for each in plan.variants.values()
        )
        yield (
            f"The published scores are CleanRL's PPO at {steps:,} steps with the recipe {recipe}"
            + ("." if is_same else ", unlike runs here, so they are not comparable.")
        )
    if any(each.rllib_target is not None for each in references.values()):
        yield _RLLIB
    yield from plan.suite.notes
