"""The progress display, in a terminal and elsewhere."""

import io
import sys
import threading

import pytest
from rich.text import Text

from paceline.base.display import choose_display, clock_time

ERASE_LINE = "\x1b[2K"
SHOW_CURSOR = "\x1b[?25h"


class Terminal(io.StringIO):
    def isatty(self):
        return True


def display_on(stream, monkeypatch, term="xterm", shown=True, erase_on_close=False):
    monkeypatch.setattr(sys, "stderr", stream)
    monkeypatch.setenv("TERM", term)
    monkeypatch.setenv("COLUMNS", "60")
    return choose_display(
        shown, terminal_interval_s=1, line_interval_s=10, erase_on_close=erase_on_close
    )


def render(status, width):
    return Text(f"{status} in {width} columns")


@pytest.mark.parametrize(("stream_type", "term"), [(io.StringIO, "xterm"), (Terminal, "dumb")])
def test_a_file_or_a_dumb_terminal_gets_plain_lines(monkeypatch, stream_type, term):
    stream = stream_type()
    display = display_on(stream, monkeypatch, term)
    display.say("red \x1b[31m")
    display.draw("first", render)
    display.draw("second", render)
    display.close()
    assert display.interval_s == 10
    assert stream.getvalue().splitlines() == [r"red \x1b[31m", "first", "second"]


def test_a_terminal_is_redrawn_below_messages_and_without_a_thread(monkeypatch, capsys):
    terminal = Terminal()
    threads = set(threading.enumerate())
    display = display_on(terminal, monkeypatch)
    display.draw("first", render)
    display.say("[bold] :smile:")
    print("for the pipe")
    display.draw("second", render)
    assert set(threading.enumerate()) <= threads
    display.close()

    assert display.interval_s == 1
    assert f"{ERASE_LINE}[bold] :smile:\nfirst in 60 columns" in terminal.getvalue()
    assert terminal.getvalue().endswith(f"{ERASE_LINE}second in 60 columns\n{SHOW_CURSOR}")
    assert capsys.readouterr().out == "for the pipe\n"
    assert sys.stderr is terminal


def test_a_display_may_erase_itself_when_it_closes(monkeypatch):
    terminal = Terminal()
    display = display_on(terminal, monkeypatch, erase_on_close=True)
    display.draw("first", render)
    display.close()
    assert terminal.getvalue().endswith(ERASE_LINE)


def test_a_display_that_is_not_shown_writes_nothing(monkeypatch):
    terminal = Terminal()
    display = display_on(terminal, monkeypatch, shown=False)
    display.say("message")
    display.draw("status", render)
    display.close()
    assert terminal.getvalue() == ""


@pytest.mark.parametrize(
    ("seconds", "text"), [(0.4, "0:00"), (59.6, "1:00"), (3599, "59:59"), (36_061, "10:01:01")]
)
def test_clock_time(seconds, text):
    assert clock_time(seconds) == text
