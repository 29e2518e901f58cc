"""`with profile()`"""

import gc
import signal
import threading

import cloudpickle
import gymnasium as gym
import pytest
from planted import Toy, loop

from paceline import profile, span


def test_a_block_leaves_nothing_behind_even_if_it_raises():
    def patched_state():
        classes = (Toy, gym.Env, gym.Wrapper, threading.Thread, cloudpickle.Pickler)
        attributes = [dict(vars(cls)) for cls in classes]
        return attributes, gc.callbacks[:], signal.getsignal(signal.SIGURG)

    def fail_after_five_steps(step):
        if step == 4:
            raise ZeroDivisionError

    before = patched_state()
    with pytest.raises(ZeroDivisionError), profile() as account:
        loop(Toy(), 9, after_step=fail_after_five_steps)
    assert account.steps == 5
    assert patched_state() == before


def test_a_profile_within_a_profile_counts_in_both():
    with profile() as outer:
        loop(Toy(), 10)
        with profile() as inner, span("part"):
            loop(Toy(), 20)
        loop(Toy(), 5)
    assert (inner.steps, outer.steps, outer.phases["env_step"].count) == (20, 35, 35)
    assert outer.spans["part"].count == 1


def test_a_notebook_gets_a_table_in_which_names_are_escaped():
    with profile() as account, span("<script>\x1b"):
        loop(Toy(), 3)
    assert "<td>env_step</td>" in account._repr_html_()
    assert r"<td>&lt;script&gt;\x1b</td>" in account._repr_html_()
