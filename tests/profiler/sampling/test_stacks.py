"""Stacks tell the user's code from paceline's, and leave out the code that measures."""

import sys

from planted import Toy

from paceline import profile, span
from paceline.base.errors import short_repr
from paceline.profiler.sampling.stacks import read_stack


def stack_at_first_call(function_name, action):
    """Run `action`, and return the stack as a function of that name begins."""
    stacks = []

    def on_event(frame, event, _):
        if event == "call" and frame.f_code.co_name == function_name:
            stacks.append(read_stack(frame))

    sys.setprofile(on_event)
    try:
        action()
    finally:
        sys.setprofile(None)
    return stacks[0]


def test_code_of_paceline_is_not_the_users():
    running, caller, *_ = stack_at_first_call("short_repr", lambda: short_repr(1)).places
    assert (running.function, running.is_users) == ("short_repr", False)
    assert (caller.file, caller.is_users) == (__file__, True)


def test_the_code_of_hooks_and_spans_is_left_out():
    with profile():
        in_hook = stack_at_first_call("end_gap", lambda: Toy().step(0))
    in_span = stack_at_first_call("__enter__", span("name")(lambda: None))
    assert in_hook.places[0].file == __file__
    assert in_span.places[0].file == __file__
