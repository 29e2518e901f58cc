"""The file format of policies and checkpoints: safetensors, with text in its metadata."""

from pathlib import Path
from typing import Any

import numpy as np
import safetensors
import safetensors.numpy
from numpy.typing import NDArray

from paceline.base.errors import InputError
from paceline.base.files import write_atomically
from paceline.base.formats import check_version, damaged
from paceline.base.sb3_zips import refuse_sb3_zip
from paceline.base.text import cannot_read

FORMAT_VERSION = 1
TEAM_FORMAT_VERSION = 2
"""Version 2 holds the policies of a multi-agent run. Every other file is still version 1."""
Tensors = dict[str, NDArray[Any]]


def write_tensors(
    path: Path,
    tensors: Tensors,
    texts: dict[str, str],
    *,
    sync: bool = True,
    version: int = FORMAT_VERSION,
) -> None:
    # safetensors saves wrong values for a strided view.
    contiguous = {name: np.asarray(array, order="C") for name, array in tensors.items()}
    metadata = {"format": "paceline", "format_version": str(version), **texts}
    write_atomically(path, safetensors.numpy.save(contiguous, metadata), sync=sync)


def read_tensors(path: Path) -> tuple[Tensors, dict[str, str]]:
    try:
        with path.open("rb") as file:
            is_zip = file.read(4) == b"PK\x03\x04"
        if is_zip:
            refuse_sb3_zip(path)
            raise InputError(f"{path} is a zip file, as SB3 saves, but holds no whole model.")
        with safetensors.safe_open(path, "np") as stored:
            texts = stored.metadata() or {}
            if texts.get("format") != "paceline":
                raise InputError(f"{path} is a safetensors file that paceline did not write.")
            version = texts.get("format_version", "")
            check_version(
                path, int(version[:9]) if version.isdecimal() else version, TEAM_FORMAT_VERSION
            )
            return {name: stored.get_tensor(name) for name in stored.keys()}, texts  # noqa: SIM118
    except OSError as error:
        raise cannot_read(path, error) from None
    except (safetensors.SafetensorError, TypeError) as error:
        raise damaged(path, error) from None
