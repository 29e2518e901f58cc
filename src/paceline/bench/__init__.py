"""Suites, and running and scoring them. `bench` is public."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from paceline.bench.running import bench

__all__ = ["bench"]

if not TYPE_CHECKING:  # Loaded late: reading a suite's scores needs no trainer.

    def __getattr__(name: str) -> Any:
        if name != "bench":
            raise AttributeError(f"module 'paceline.bench' has no attribute {name!r}")
        from paceline.bench.running import bench

        return bench
