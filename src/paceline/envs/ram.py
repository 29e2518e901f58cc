"""Refuse arrays that would not fit in memory, before they are allocated."""

from paceline.base.errors import InputError
from paceline.timing.system import memory_limit


def require_memory(needed: int, cause: str, advice: str = "Choose smaller values.") -> None:
    """Raise an error that blames `cause` if this process cannot have `needed` bytes of memory."""
    limit = memory_limit()
    if needed > limit.bytes:
        raise InputError(
            f"{cause} would need about {_gigabytes(needed)} of memory, and {limit.source} "
            f"{_gigabytes(limit.bytes)}. {advice}"
        )


def _gigabytes(n_bytes: int) -> str:
    return f"{n_bytes / 1e9:,.0f} GB" if n_bytes >= 1e10 else f"{n_bytes / 1e9:.1f} GB"
