"""Keep the GIL within the watching thread's reach.

A thread that drops and retakes the GIL within each switch interval can starve another for minutes.
"""

import sys

_USUAL_US, _HURRIED_US, _URGENT_US = 5000, 101, 50


def hurry_the_gil(is_alone: bool) -> None:
    """While the program has no other thread, a shorter interval changes nothing for it.

    An interval that the program has set itself is left alone.
    """
    if round(sys.getswitchinterval() * 1e6) in (_USUAL_US, _HURRIED_US):
        _set(_HURRIED_US if is_alone else _USUAL_US)


def insist_on_the_gil() -> None:
    """For good, since the program is being stopped."""
    _set(_URGENT_US)


def _set(microseconds: int) -> None:
    sys.setswitchinterval((microseconds + 0.5) / 1e6)  # Python rounds it down.
