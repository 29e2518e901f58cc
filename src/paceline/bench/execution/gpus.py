"""Find this machine's GPUs, so that a suite can share them out among its runs."""

import functools
import importlib.util
import os
import shutil

VISIBLE_DEVICES = "CUDA_VISIBLE_DEVICES"


@functools.cache
def local_gpus() -> tuple[str, ...]:
    """The GPUs that PyTorch can use, as `VISIBLE_DEVICES` names them."""
    # Importing PyTorch takes seconds, so that is left out where there is no NVIDIA driver.
    if shutil.which("nvidia-smi") is None or importlib.util.find_spec("torch") is None:
        return ()
    import torch

    count = torch.cuda.device_count()
    visible = os.environ.get(VISIBLE_DEVICES)
    names = map(str, range(count)) if visible is None else visible.split(",")[:count]
    return tuple(name.strip() for name in names)
