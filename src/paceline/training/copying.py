"""Copy and pickle an agent: all that it has learned, without its open environments."""

import copy
import dataclasses
import io
import pickle
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from paceline.envs.make import EnvSource
from paceline.settings.request import Request
from paceline.timing.account import Account
from paceline.training.algorithm import Algorithm
from paceline.training.curriculum import Lessons
from paceline.training.resolve import ResolvedRequest
from paceline.training.session import Session
from paceline.training.team_state import RunState


@dataclass(frozen=True)
class Snapshot:
    """A session at one moment. Nothing in it ever changes, so a deep copy may share it."""

    request: dict[str, Any]
    """The fields of the `Request`, but for the schema, which belongs to the algorithm."""
    resolved: ResolvedRequest
    state: RunState
    account: Account
    total_steps: int | None
    lessons: Lessons
    transitions: NDArray[np.float32] | None
    """The records of the replay buffer, oldest first. They end at the state's step count."""

    def __deepcopy__(self, _memo: object) -> Self:
        return self


def snapshot_of(session: Session) -> Snapshot:
    """An environment that the user made is left out. A name or a function is kept."""
    request, resolved = session.request, session.resolved
    if resolved.source.is_instance:
        source = dataclasses.replace(resolved.source, env=resolved.source.stored_name)
        request = dataclasses.replace(request, env=None)
        resolved = dataclasses.replace(resolved, source=source)
    if EnvSource(resolved.settings.eval_env).is_instance:
        no_evaluation: dict[str, Any] = {"eval_env": None, "eval_every": None}
        request = dataclasses.replace(request, given=request.given | no_evaluation)
        settings = dataclasses.replace(resolved.settings, **no_evaluation)
        resolved = dataclasses.replace(resolved, settings=settings)
    fields = {each.name: getattr(request, each.name) for each in dataclasses.fields(request)}
    del fields["schema"]
    account = copy.deepcopy(session.recorder.account)
    transitions = session.copy_of_transitions()
    progress = (session.total_steps, session.lessons)
    return Snapshot(fields, resolved, session.state, account, *progress, transitions)


def session_from(snapshot: Snapshot, algorithm: Algorithm[Any]) -> Session:
    request = Request(algorithm.schema, **snapshot.request)
    session = Session.closed(
        algorithm, request, snapshot.resolved, snapshot.state, snapshot.lessons
    )
    session.recorder.continue_from(copy.deepcopy(snapshot.account))
    session.total_steps = snapshot.total_steps
    if snapshot.transitions is not None:
        session.restore_transitions(snapshot.transitions)
    return session


class Cloudpickled:
    """A base for objects that need cloudpickle, as they may hold lambdas or a script's classes."""

    def __reduce__(self) -> tuple[Any, ...]:
        import cloudpickle

        class Pickler(cloudpickle.Pickler):  # type: ignore[misc]
            def reducer_override(self, value: Any) -> Any:
                # In self-play, the function that makes an agent's environment may hold the agent.
                if isinstance(value, Cloudpickled):
                    return object.__new__, (type(value),), value.__getstate__()
                return super().reducer_override(value)

        file = io.BytesIO()
        Pickler(file).dump(self)
        return pickle.loads, (file.getvalue(),)

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        twin: Any = object.__new__(type(self))
        memo[id(self)] = twin
        twin.__setstate__(copy.deepcopy(self.__getstate__(), memo))
        return twin  # type: ignore[no-any-return]

    def __copy__(self) -> Self:
        twin: Any = object.__new__(type(self))
        twin.__setstate__(self.__getstate__())
        return twin  # type: ignore[no-any-return]
