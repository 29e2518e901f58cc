"""Play episodes in an environment that draws: for a video, and for the viewer's Play."""

import contextlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from paceline.envs.batch import open_batch
from paceline.envs.filming import Filming, open_filming
from paceline.envs.make import EnvSource
from paceline.envs.transitions import EnvBatch


@contextlib.contextmanager
def filmed_batch(
    source: EnvSource, index: int, on_step: Callable[[Filming], None]
) -> Iterator[EnvBatch]:
    env = open_filming(source, index, on_step)
    try:
        yield open_batch(EnvSource(env), range(index, index + 1))
    finally:
        if not source.is_instance:
            env.close()


@contextlib.contextmanager
def video_batch(source: EnvSource, index: int, path: Path) -> Iterator[EnvBatch]:
    """The video runs at the simulator's own speed, so a fine time step has steps left out."""
    from paceline.runs.video import check_video_name, video_file  # Loaded late: it brings Pillow.

    check_video_name(path)
    with contextlib.ExitStack() as stack:
        add: Callable[[Any], None] | None = None

        def on_step(env: Filming) -> None:
            nonlocal add
            add = add or stack.enter_context(video_file(target, env.steps_per_s / env.stride))
            if env.has_ended or env.steps % env.stride == 0:
                add(env.picture())

        target = path.absolute()  # The environment may change the working directory.
        yield stack.enter_context(filmed_batch(source, index, on_step))
