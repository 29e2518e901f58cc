"""Write images to an MP4 or a GIF one at a time. The file appears only once it is complete."""

import contextlib
import importlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO, Any

from PIL import GifImagePlugin, Image, ImageChops

from paceline.base.errors import InputError, StorageError, require_extra
from paceline.base.files import replacing_atomically

WriteFrame = Callable[[Image.Image], None]


def check_video_name(path: Path) -> None:
    if path.suffix.lower() not in (".mp4", ".gif") or path.is_dir():
        raise InputError(f"A video's name must be a file's, ending in .mp4 or .gif. It is {path}.")
    if path.suffix.lower() == ".mp4":
        require_extra("Writing MP4, unlike GIF,", "video", "imageio_ffmpeg")


@contextlib.contextmanager
def video_file(path: Path, fps: float) -> Iterator[Callable[[Any], None]]:
    """Yield a function that appends an image array. All are resized to the size of the first."""
    open_video = _open_gif if path.suffix.lower() == ".gif" else _open_mp4
    with replacing_atomically(path) as draft, contextlib.ExitStack() as stack:
        write_frame: WriteFrame | None = None
        size = (0, 0)

        def add(pixels: Any) -> None:
            nonlocal write_frame, size
            image = Image.fromarray(pixels)
            if write_frame is None:
                size = image.size
                write_frame = stack.enter_context(open_video(draft, size, fps))
            try:
                write_frame(image if image.size == size else image.resize(size))
            except OSError as error:
                cause = error.strerror or str(error).splitlines()[0]
                raise StorageError(f"Cannot write {path}: {cause}.") from error

        yield add


@contextlib.contextmanager
def _open_mp4(path: Path, size: tuple[int, int], fps: float) -> Iterator[WriteFrame]:
    ffmpeg = importlib.import_module("imageio_ffmpeg")
    # H.264 needs an even width and height.
    options = ["-vf", "pad=ceil(iw/2)*2:ceil(ih/2)*2", "-crf", "20", "-preset", "veryfast"]
    options += ["-movflags", "+faststart", "-f", "mp4"]
    frames = ffmpeg.write_frames(
        str(path), size, fps=fps, quality=None, macro_block_size=1, output_params=options
    )
    with contextlib.closing(frames):
        frames.send(None)
        yield lambda image: frames.send(image.tobytes())
    # imageio-ffmpeg ignores ffmpeg's exit code, so check that the file can be read back.
    try:
        with contextlib.closing(ffmpeg.read_frames(str(path))) as written:
            next(written)
    except OSError:
        raise StorageError(f"ffmpeg could not finish a video in {path.parent}.") from None


@contextlib.contextmanager
def _open_gif(path: Path, _size: tuple[int, int], fps: float) -> Iterator[WriteFrame]:
    with path.open("wb", buffering=0) as file:
        yield _GifWriter(file, fps).add
        file.write(b";")  # This byte ends a GIF.


class _GifWriter:
    """Writes a GIF frame by frame, because Pillow's `save` would hold every frame in memory."""

    def __init__(self, file: IO[bytes], fps: float) -> None:
        self._file = file
        self._ticks_per_frame = 100 / fps  # A GIF counts time in hundredths of a second.
        self._previous: Image.Image | None = None
        self._count = 0

    def add(self, image: Image.Image) -> None:
        """Append the rectangle in which `image` differs from the previous frame."""
        box = (0, 0, *image.size)
        if self._previous is not None:
            box = ImageChops.difference(image, self._previous).getbbox() or (0, 0, 1, 1)
        changed = image.crop(box).quantize()
        header = [] if self._count else GifImagePlugin.getheader(changed, info={"loop": 0})[0]
        # Rounding the start and the end, and not the duration, keeps the errors from adding up.
        start = round(self._count * self._ticks_per_frame)
        end = round((self._count + 1) * self._ticks_per_frame)
        options = {"duration": 10 * (end - start), "include_color_table": True}
        self._file.write(b"".join([*header, *GifImagePlugin.getdata(changed, box[:2], **options)]))
        self._previous = image
        self._count += 1
