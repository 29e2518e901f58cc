"""Move arrays to a device, and bring weights back from it only when someone reads them."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from paceline.networks.spec import Floats


def upload(array: NDArray[Any], device: torch.device, dtype: torch.dtype | None = None) -> Tensor:
    """On the CPU the result may share the array's memory. The CPU does not wait for CUDA's copy."""
    tensor = torch.from_numpy(np.ascontiguousarray(array))
    if device.type == "cuda":
        # PyTorch reuses the pinned memory, but not before the copy from it is done.
        return tensor.pin_memory().to(device, non_blocking=True).to(dtype=dtype or tensor.dtype)
    return tensor.to(device, dtype)


def _stored_type(tensor: Tensor) -> torch.dtype:
    return torch.float32 if tensor.is_floating_point() else tensor.dtype


def to_numpy(tensor: Tensor) -> Any:
    """Return a contiguous copy, in float32 unless the tensor holds integers or booleans."""
    layout = torch.contiguous_format
    return tensor.detach().to("cpu", _stored_type(tensor), copy=True, memory_format=layout).numpy()


class Snapshot(Mapping[str, Floats]):
    """`Weights` that are copies on the device. An array is downloaded when it is first read.

    Between checkpoints, nothing reads Adam's moments, and an actor in this process takes `tensors`.
    """

    def __init__(self, tensors: Mapping[str, Tensor]) -> None:
        self.tensors = {
            name: tensor.detach().to(dtype=_stored_type(tensor), copy=True)
            for name, tensor in tensors.items()
        }
        self._arrays: dict[str, Floats] = {}

    def __getitem__(self, name: str) -> Floats:
        if name not in self._arrays:
            self._arrays[name] = self.tensors[name].cpu().contiguous().numpy()
        return self._arrays[name]

    def __contains__(self, name: object) -> bool:
        return name in self.tensors

    def __iter__(self) -> Iterator[str]:
        return iter(self.tensors)

    def __len__(self) -> int:
        return len(self.tensors)

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy, or a worker, gets plain arrays."""
        return dict, (dict(self),)
