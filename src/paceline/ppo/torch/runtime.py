"""Devices, threads and random state, each changed only for a while."""

import contextlib
from collections.abc import Iterator

import torch

from paceline.base.errors import InputError
from paceline.settings.schema import Settings


def choose_device(settings: Settings, has_images: bool) -> str:
    """A GPU costs more than it saves on small MLPs and LSTMs, so `auto` takes one for images."""
    is_double, name = settings.dtype == "float64", settings.device
    if name == "auto":
        if has_images and torch.cuda.is_available():
            return "cuda"
        return "mps" if has_images and not is_double and torch.mps.is_available() else "cpu"
    if name == "mps" and not torch.mps.is_available():
        raise _absent(name, "PyTorch finds no Apple GPU")
    if name == "mps" and is_double:
        raise InputError("device=mps has no float64. Use dtype=float32, or device=cpu.")
    if name.startswith("cuda"):
        count = torch.cuda.device_count() if torch.cuda.is_available() else 0
        if not count and not torch.backends.cuda.is_built():
            raise _absent(name, f"PyTorch {torch.__version__} was built without CUDA")
        if (torch.device(name).index or 0) >= count:
            raise _absent(name, f"PyTorch finds {count or 'no'} CUDA device{'s' * (count > 1)}")
    return name


def _absent(name: str, cause: str) -> InputError:
    return InputError(f"device={name} is not available: {cause}. Use device=auto or cpu.")


@contextlib.contextmanager
def using_threads(count: int) -> Iterator[None]:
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
    """Seed the global generators that a module draws from, and put them back afterwards."""
    generators = [torch.default_generator]
    if device is not None and device.type == "cuda":
        index = torch.cuda.current_device() if device.index is None else device.index
        generators.append(torch.cuda.default_generators[index])
    states = [each.get_state() for each in generators]
    for each in generators:
        each.manual_seed(seed)
    try:
        yield
    finally:
        for each, state in zip(generators, states, strict=True):
            each.set_state(state)
