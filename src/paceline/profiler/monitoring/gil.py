"""Shorten Python's switch interval, so that the monitor's thread gets the GIL when it wakes.

A thread that releases and retakes the GIL within each interval can starve another for minutes.
"""

import sys

_DEFAULT_US = 5000
_SHORT_US = 101
"""A program is unlikely to choose this value, so it can be recognised as ours."""
_SHORTEST_US = 50


def use_short_interval(is_wanted: bool) -> None:
    """Choose the short interval or Python's default, unless the program has set its own.

    The short interval changes nothing for a program that has only one thread.
    """
    if round(sys.getswitchinterval() * 1e6) in (_DEFAULT_US, _SHORT_US):
        _set_interval(_SHORT_US if is_wanted else _DEFAULT_US)


def force_shortest_interval() -> None:
    """Override any interval for good. This is for a program that is being stopped."""
    _set_interval(_SHORTEST_US)


def _set_interval(microseconds: int) -> None:
    sys.setswitchinterval((microseconds + 0.5) / 1e6)  # Python rounds down to whole microseconds.
