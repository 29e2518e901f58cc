"""Choose PyTorch's device, and set its thread count and random seed temporarily."""

import contextlib
from collections.abc import Iterator

import torch

from paceline.base.errors import InputError
from paceline.settings.common import Settings


def choose_device(settings: Settings, has_images: bool) -> str:
    """Resolve the setting `device`, and check that the device exists.

    A GPU costs more than it saves on small MLPs and LSTMs, so `auto` takes one only for images.
    """
    name = settings.device
    is_double = settings.dtype == "float64"
    if name == "auto":
        if has_images and torch.cuda.is_available():
            return "cuda"
        if has_images and not is_double and torch.mps.is_available():
            return "mps"
        return "cpu"
    if name == "mps" and not torch.mps.is_available():
        raise _unavailable(name, "PyTorch finds no Apple GPU")
    if name == "mps" and is_double:
        raise InputError("device=mps has no float64. Use dtype=float32, or device=cpu.")
    if name.startswith("cuda"):
        count = torch.cuda.device_count() if torch.cuda.is_available() else 0
        if not count and not torch.backends.cuda.is_built():
            raise _unavailable(name, f"PyTorch {torch.__version__} was built without CUDA")
        if (torch.device(name).index or 0) >= count:
            raise _unavailable(name, f"PyTorch finds {_cuda_devices_in_words(count)}")
    return name


def compiles_each_shape(device: torch.device) -> bool:
    """MPS compiles and keeps a graph for each new shape of an LSTM's input."""
    return device.type == "mps"


def image_layout(device: torch.device) -> torch.memory_format:
    """Convolutions are fastest with channels last, but on MPS that is reported to be far slower."""
    return torch.contiguous_format if device.type == "mps" else torch.channels_last


def _cuda_devices_in_words(count: int) -> str:
    if count == 0:
        return "no CUDA device"
    return "1 CUDA device" if count == 1 else f"{count} CUDA devices"


def _unavailable(name: str, cause: str) -> InputError:
    return InputError(f"device={name} is not available: {cause}. Use device=auto or cpu.")


@contextlib.contextmanager
def using_threads(count: int) -> Iterator[None]:
    """Let PyTorch use `count` threads, and restore its thread count afterwards."""
    before = torch.get_num_threads()
    if before == count:
        yield
        return
    torch.set_num_threads(count)
    try:
        yield
    finally:
        torch.set_num_threads(before)


@contextlib.contextmanager
def seeded(seed: int, device: torch.device | None = None) -> Iterator[None]:
    """Seed the global generators that a module draws from, and restore their states afterwards."""
    generators = [torch.default_generator]
    if device is not None and device.type == "cuda":
        index = torch.cuda.current_device() if device.index is None else device.index
        generators.append(torch.cuda.default_generators[index])
    states = [generator.get_state() for generator in generators]
    for generator in generators:
        generator.manual_seed(seed)
    try:
        yield
    finally:
        for generator, state in zip(generators, states, strict=True):
            generator.set_state(state)
