"""Write pictures to an MP4 or a GIF as they come. The file appears once it is whole."""

import contextlib
import importlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO, Any

from PIL import GifImagePlugin, Image, ImageChops

from paceline.base.errors import InputError, StorageError, require_extra
from paceline.base.files import drafting

Add = Callable[[Image.Image], None]


def check_video_name(path: Path) -> None:
    if path.suffix.lower() not in (".mp4", ".gif") or path.is_dir():
        raise InputError(f"A video's name must be a file's, ending in .mp4 or .gif. It is {path}.")
    if path.suffix.lower() == ".mp4":
        require_extra("Writing MP4, unlike GIF,", "video", "imageio_ffmpeg")


@contextlib.contextmanager
def video_file(path: Path, fps: float) -> Iterator[Callable[[Any], None]]:
    """Yields a function that takes each picture. All get the size of the first."""
    opener = _gif if path.suffix.lower() == ".gif" else _mp4
    with drafting(path) as draft, contextlib.ExitStack() as stack:
        started: list[tuple[Add, tuple[int, int]]] = []

        def add(picture: Any) -> None:
            image = Image.fromarray(picture)
            if not started:
                started.append((stack.enter_context(opener(draft, image.size, fps)), image.size))
            write, size = started[0]
            try:
                write(image if image.size == size else image.resize(size))
            except OSError as error:
                cause = error.strerror or str(error).splitlines()[0]
                raise StorageError(f"Cannot write {path}: {cause}.") from error

        yield add


@contextlib.contextmanager
def _mp4(path: Path, size: tuple[int, int], fps: float) -> Iterator[Add]:
    ffmpeg = importlib.import_module("imageio_ffmpeg")
    # H.264 needs even sides.
    options = ["-vf", "pad=ceil(iw/2)*2:ceil(ih/2)*2", "-crf", "20", "-preset", "veryfast"]
    options += ["-movflags", "+faststart", "-f", "mp4"]
    frames = ffmpeg.write_frames(
        str(path), size, fps=fps, quality=None, macro_block_size=1, output_params=options
    )
    with contextlib.closing(frames):
        frames.send(None)
        yield lambda image: frames.send(image.tobytes())
    try:  # The library does not look at how ffmpeg ended.
        with contextlib.closing(ffmpeg.read_frames(str(path))) as written:
            next(written)
    except OSError:
        raise StorageError(f"ffmpeg could not finish a video in {path.parent}.") from None


@contextlib.contextmanager
def _gif(path: Path, _size: tuple[int, int], fps: float) -> Iterator[Add]:
    with path.open("wb", buffering=0) as file:
        yield _Gif(file, fps).add
        file.write(b";")


class _Gif:
    """Pillow's `save` would hold every frame in memory."""

    def __init__(self, file: IO[bytes], fps: float) -> None:
        self._file, self._ticks = file, 100 / fps  # GIF counts hundredths of a second.
        self._last: Image.Image | None = None
        self._count = 0

    def add(self, image: Image.Image) -> None:
        box = (0, 0, *image.size)
        if self._last is not None:
            box = ImageChops.difference(image, self._last).getbbox() or (0, 0, 1, 1)
        changed = image.crop(box).quantize()
        header = [] if self._count else GifImagePlugin.getheader(changed, info={"loop": 0})[0]
        ticks = round((self._count + 1) * self._ticks) - round(self._count * self._ticks)
        options = {"duration": 10 * ticks, "include_color_table": True}
        self._file.write(b"".join([*header, *GifImagePlugin.getdata(changed, box[:2], **options)]))
        self._last, self._count = image, self._count + 1
