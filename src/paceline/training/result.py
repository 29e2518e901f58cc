"""What `learn` returns."""

import copy
import dataclasses
from typing import TYPE_CHECKING, Any

from paceline.findings import diagnose
from paceline.timing.account import Account
from paceline.timing.display.markup import as_html
from paceline.timing.display.sections import sections
from paceline.training.session import Session

_MEMBERS_OF_AN_AGENT = {"evaluate", "export", "learn", "load", "predict", "save", "settings"}
_MEMBERS_OF_AN_AGENT |= {"action_probs", "close", "env_method", "value"}


@dataclasses.dataclass(frozen=True)
class Result:
    """What `learn` returns. Its figures cover the agent's whole training, not only that call."""

    steps: int
    mean_return: float | None
    """The mean raw return of the last 100 episodes, or None if none has finished."""
    profile: Account = dataclasses.field(repr=False)
    """The time account."""

    def _repr_html_(self) -> str:
        mean = "unknown" if self.mean_return is None else f"{self.mean_return:.5g}"
        return as_html([f"Mean return {mean}", *sections(self.profile)])

    if not TYPE_CHECKING:  # A type checker would take this to mean that every name exists.

        def __getattr__(self, name: str) -> Any:
            message = f"A Result has no {name!r}."
            if name in _MEMBERS_OF_AN_AGENT:
                message += " learn returns a result, not the agent as in SB3."
            raise AttributeError(message)


def result_of(session: Session) -> Result:
    account = copy.deepcopy(session.recorder.account)
    account.findings = diagnose(account)
    return Result(session.state.steps, session.state.episodes.mean_return, account)
