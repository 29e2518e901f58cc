"""Benchmark suites: planning their runs, running them, and scoring the results.

Only the function `bench` is public.
"""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from paceline.bench.run_suite import bench

__all__ = ["bench"]

if not TYPE_CHECKING:  # `bench` is loaded on first use, so that reading scores loads no trainer.

    def __getattr__(name: str) -> Any:
        if name != "bench":
            raise AttributeError(f"module 'paceline.bench' has no attribute {name!r}")
        from paceline.bench.run_suite import bench

        return bench
