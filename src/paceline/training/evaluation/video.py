"""Batches of one environment that renders: for a video, and for the viewer's Play."""

import contextlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from paceline.envs.batch import AnyBatch, open_batch
from paceline.envs.make import EnvSource
from paceline.envs.rendering import Camera, OnStep, open_rendering


@contextlib.contextmanager
def rendering_batch(source: EnvSource, index: int, on_step: OnStep) -> Iterator[AnyBatch]:
    """Open copy number `index`, and call `on_step` with its camera after each reset and step."""
    env = open_rendering(source, index, on_step)
    try:
        made = EnvSource(env, grids_are_images=source.grids_are_images)
        yield open_batch(made, range(index, index + 1))
    finally:
        if not source.is_instance:
            env.close()


@contextlib.contextmanager
def video_batch(source: EnvSource, index: int, path: Path) -> Iterator[AnyBatch]:
    """The video plays at the simulator's own speed. With a fine time step, it skips steps."""
    from paceline.runs.video import check_video_name, video_file  # It imports Pillow.

    check_video_name(path)
    absolute_path = path.absolute()  # The environment may change the working directory.
    with contextlib.ExitStack() as stack:
        add_frame: Callable[[Any], None] | None = None

        def on_step(camera: Camera) -> None:
            nonlocal add_frame
            if add_frame is None:
                fps = camera.steps_per_s / camera.stride
                add_frame = stack.enter_context(video_file(absolute_path, fps))
            if camera.has_ended or camera.steps % camera.stride == 0:
                add_frame(camera.render_frame())

        yield stack.enter_context(rendering_batch(source, index, on_step))
