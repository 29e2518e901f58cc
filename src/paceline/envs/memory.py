"""Refuse arrays that cannot fit, before they are allocated."""

from paceline.base.errors import InputError
from paceline.timing.system import installed_bytes


def require_memory(needed: int, cause: str) -> None:
    total = installed_bytes()
    if needed > total:
        raise InputError(
            f"{cause} would need about {needed / 1e9:,.0f} GB of memory, and this machine has "
            f"{total / 1e9:,.0f} GB. Choose smaller values."
        )
