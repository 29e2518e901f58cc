"""Refuse arrays that cannot fit, before they are allocated."""

import psutil

from paceline.base.errors import InputError


def require_memory(needed: int, cause: str) -> None:
    total = psutil.virtual_memory().total
    if needed > total:
        raise InputError(
            f"{cause} would need about {needed / 1e9:,.0f} GB of memory, and this machine has "
            f"{total / 1e9:,.0f} GB. Choose smaller values."
        )
