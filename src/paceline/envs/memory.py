"""Refuse arrays that cannot fit, before they are allocated."""

import functools

import psutil

from paceline.base.errors import InputError


@functools.cache
def _installed() -> int:
    return psutil.virtual_memory().total


def require_memory(needed: int, cause: str) -> None:
    total = _installed()
    if needed > total:
        raise InputError(
            f"{cause} would need about {needed / 1e9:,.0f} GB of memory, and this machine has "
            f"{total / 1e9:,.0f} GB. Choose smaller values."
        )
