"""The scores that results are compared with: published ones, a random policy, a human, RLlib."""

import csv
import functools
from pathlib import Path

import msgspec

from paceline.settings.request import identity
from paceline.settings.schema import UNNAMED_ALGORITHM

SUITES_FOLDER = Path(__file__).parents[1] / "suites"


class Published(msgspec.Struct, omit_defaults=True):
    """One algorithm's published score on one environment."""

    published: float | None = None
    published_std: float | None = None
    steps: int | None = None
    """The budget with which the published score was reached."""
    recipe: str | None = None
    """The recipe with which the published score was reached."""


class ReferenceScores(Published, omit_defaults=True):
    """The known returns for one environment. `references.csv` credits their sources.

    Its own published score is PPO's, as in the plans that name no algorithm.
    """

    random: float | None = None
    human: float | None = None
    rllib_target: float | None = None
    by_algo: dict[str, Published] = {}
    """The published scores of the other algorithms."""

    def for_algorithm(self, algo: str) -> "ReferenceScores":
        """Return these scores with the algorithm's own as the published one, or with none."""
        if algo == UNNAMED_ALGORITHM:
            return self
        return self.with_published(UNNAMED_ALGORITHM, self.by_algo.get(algo, Published()))

    def with_published(self, algo: str, score: Published) -> "ReferenceScores":
        if algo != UNNAMED_ALGORITHM:
            return msgspec.structs.replace(self, by_algo=self.by_algo | {algo: score})
        return msgspec.structs.replace(self, **msgspec.structs.asdict(score))


def shipped_scores(env: str) -> ReferenceScores:
    """Look an environment up in `references.csv`. If it is not there, every score is None."""
    return _read_table().get(identity(env)) or ReferenceScores()


@functools.cache
def _read_table() -> dict[str, ReferenceScores]:
    lines = (SUITES_FOLDER / "references.csv").read_text().splitlines()
    table: dict[str, ReferenceScores] = {}
    for row in csv.DictReader(line for line in lines if not line.startswith("#")):
        filled_cells = {column: cell for column, cell in row.items() if cell}
        if row["algo"] == UNNAMED_ALGORITHM:  # These rows come first.
            table[row["env"]] = msgspec.convert(filled_cells, ReferenceScores, strict=False)
        else:
            score = msgspec.convert(filled_cells, Published, strict=False)
            scores = table.get(row["env"], ReferenceScores())
            table[row["env"]] = scores.with_published(row["algo"], score)
    return table
