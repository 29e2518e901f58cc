"""Write the notes of a suite's report: what a reader must know before comparing its scores."""

from collections import Counter
from collections.abc import Iterator, Sequence

from paceline.base.errors import short_repr
from paceline.bench.planning.job import MAY_DIFFER
from paceline.bench.planning.plan import Plan
from paceline.bench.planning.reference_scores import ReferenceScores
from paceline.bench.planning.variants import Variant
from paceline.bench.results.summaries import RunSummary
from paceline.runs.episodes import RETURN_WINDOW
from paceline.settings.fields import to_plain
from paceline.settings.recipes import ALL_KINDS
from paceline.settings.references import label
from paceline.settings.request import Request

_RLLIB_NOTE = (
    "RLlib's targets are Rainbow's scores at 200M frames from human starts: context, and no pass "
    "mark for PPO."
)


def deviations(plan: Plan, runs: Sequence[RunSummary]) -> Iterator[str]:
    """Yield a note for each way in which the results are not those of the suite as it is stated."""
    suite = plan.suite
    if plan.steps != suite.steps:
        how = "Shortened" if plan.steps < suite.steps else "Lengthened"
        yield f"{how} budget: {plan.steps:,} steps a run, where the suite has {suite.steps:,}."

    overrides = _effective_overrides(plan)
    if overrides:
        yield f"Changed protocol: {', '.join(overrides)}."

    if len(plan.seeds) < len(suite.envs):
        yield f"Only {len(plan.seeds)} of the suite's {len(suite.envs)} environments."

    total = len(runs)
    unfinished = Counter(run.state for run in runs if run.state != "finished")
    if unfinished:
        states = ", ".join(f"{number:,} {state}" for state, number in unfinished.items())
        yield (
            f"Missing runs: {unfinished.total():,} of {total:,} have not finished, and are not "
            f"scored. Their states: {states}."
        )
    unscored = sum(run.state == "finished" and run.score(suite) is None for run in runs)
    if unscored:
        cause = "no episode ended" if suite.score == "training" else "the end was not evaluated"
        yield f"Missing scores: in {unscored:,} of {total:,} runs {cause}."

    for env, digests in plan.sources.items():
        if len(digests) > 1:
            yield f"Changed environment: the file of {label(env)} was edited between its runs."

    fewest_seeds = min(plan.seeds.values())
    if fewest_seeds == 1:
        yield "A single seed shows no spread, and gives no interval."
    elif fewest_seeds < suite.seeds:
        yield f"Only {fewest_seeds} seeds, where the suite has {suite.seeds}."


def remarks(
    plan: Plan, references: dict[str, ReferenceScores], runs: Sequence[RunSummary]
) -> Iterator[str]:
    """Yield the notes that help to read the scores, but do not make the results incomplete."""
    short_runs = sum(
        run.score(plan.suite) is not None and (run.episodes or RETURN_WINDOW) < RETURN_WINDOW
        for run in runs
    )
    if plan.suite.score == "evaluation":
        yield "A score is the mean return of a run's last evaluation, and not of its training."
    elif short_runs:
        yield (
            f"In {short_runs:,} of {len(runs):,} runs the score is of fewer than {RETURN_WINDOW} "
            "episodes."
        )
    for algo in dict.fromkeys(variant.algo for variant in plan.suite.variants.values()):
        yield from _published_protocols(plan, references, algo)
    if any(reference.rllib_target is not None for reference in references.values()):
        yield _RLLIB_NOTE
    yield from plan.suite.notes


def _published_protocols(
    plan: Plan, references: dict[str, ReferenceScores], algo: str
) -> Iterator[str]:
    """Name the budget and recipe of an algorithm's published scores, and say if ours differ.

    A score without a recipe was reached with settings that no recipe repeats.
    """
    envs_by_protocol: dict[tuple[int, str], list[str]] = {}
    for env, scores in references.items():
        reference = scores.for_algorithm(algo)
        if reference.steps:
            envs_by_protocol.setdefault((reference.steps, reference.recipe or ""), []).append(env)
    variants = [variant for variant in plan.variants.values() if variant.algo == algo]
    for (steps, recipe), envs in sorted(envs_by_protocol.items()):
        note = f"The published scores are CleanRL's {algo.upper()} at {steps:,} steps"
        is_comparable = steps == plan.steps
        if recipe:
            note += f" with the recipe {recipe}"
            is_comparable &= not any(
                _differing_settings(env, Variant(recipe, {}, algo), variant)
                for env in envs
                for variant in variants
            )
        elif is_comparable:
            note += ", with CleanRL's own settings"
        if is_comparable:
            yield f"{note}."
        else:
            yield f"{note}, unlike runs here, so they are not comparable."


def _effective_overrides(plan: Plan) -> list[str]:
    """List, as `name=value`, the overrides that change how some run of the suite learns."""
    changed: set[str] = set()
    for name, overridden in plan.variants.items():
        for env in plan.seeds:
            changed |= _differing_settings(env, plan.suite.variants[name], overridden)
    return [
        f"{name}={short_repr(value)}" for name, value in plan.overrides.items() if name in changed
    ]


def _differing_settings(env: str, first: Variant, second: Variant) -> set[str]:
    """Name the settings in which two variants of one algorithm differ on an environment.

    Without a recipe the defaults depend on the spaces, so every kind of environment is tried.
    """
    names = {"recipe"} if first.recipe != second.recipe else set()
    schema = first.schema
    for kind in ALL_KINDS:
        a, b = (
            to_plain(Request(schema, env, schema.parse(each.settings), each.recipe).settings(kind))
            for each in (first, second)
        )
        names |= {name for name in a if name not in MAY_DIFFER and a[name] != b[name]}
    return names
