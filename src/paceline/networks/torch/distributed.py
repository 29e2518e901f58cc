"""Join several learners in a group, and sum their gradients: by gloo on CPUs, by NCCL on GPUs."""

import contextlib
import os
import socket
from collections.abc import Iterator, Sequence
from datetime import timedelta
from typing import Any, NamedTuple

import psutil
import torch
from torch import Tensor

from paceline.base.errors import InputError, PeerLostError

distributed: Any = torch.distributed
_TIMEOUT = timedelta(minutes=10)


class Group(NamedTuple):
    """This process's place in the default process group."""

    rank: int
    size: int

    def add_up(self, tensors: Sequence[Tensor]) -> list[Tensor]:
        """Return each tensor's sum over the learners. They all travel in one message."""
        flat = torch.cat([tensor.reshape(-1) for tensor in tensors])
        with _explaining_lost_peers():
            distributed.all_reduce(flat)
        parts = flat.split([tensor.numel() for tensor in tensors])
        return [part.view(tensor.shape) for part, tensor in zip(parts, tensors, strict=True)]


def host_store(address: str, size: int) -> Any:
    """Start the store through which the learners find each other, on a free port of `address`."""
    if not distributed.is_available():
        raise InputError("n_learners needs torch.distributed, which this build of PyTorch lacks.")
    # With a socket of its own making, the store would listen on every interface.
    listener = socket.create_server((address, 0), family=_family_of(address))
    port = listener.getsockname()[1]
    return distributed.TCPStore(
        address, port, size, True, _TIMEOUT, False, master_listen_fd=listener.detach()
    )


def connect_to_store(address: str, port: int, size: int) -> Any:
    with _explaining_lost_peers():
        return distributed.TCPStore(address, port, size, False, _TIMEOUT)


def join(store: Any, group: Group, address: str, device: torch.device) -> None:
    """Wait for the other learners. They will reach this one at `address`."""
    for name, entries in psutil.net_if_addrs().items():
        if any(entry.address == address for entry in entries):
            os.environ.setdefault("GLOO_SOCKET_IFNAME", name)
            os.environ.setdefault("NCCL_SOCKET_IFNAME", name)
    if device.type == "cuda":
        torch.cuda.set_device(device)
    backend = "nccl" if device.type == "cuda" else "gloo"
    with _explaining_lost_peers():
        distributed.init_process_group(
            backend, timeout=_TIMEOUT, world_size=group.size, rank=group.rank, store=store
        )


def _family_of(address: str) -> socket.AddressFamily:
    return socket.AF_INET6 if ":" in address else socket.AF_INET


@contextlib.contextmanager
def _explaining_lost_peers() -> Iterator[None]:
    try:
        yield
    except torch.OutOfMemoryError:
        raise
    except RuntimeError as error:
        raise PeerLostError(f"Training stopped: the learners cannot communicate. {error}") from None
