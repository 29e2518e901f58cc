"""`--help`, and completion in a real shell."""

import re
import shlex
import subprocess
from pathlib import Path

import pytest

from paceline import __version__
from paceline.cli.commands import _COMMANDS, application
from paceline.cli.profile import fence_program
from paceline.settings.schema import FIELDS


@pytest.mark.parametrize("name", _COMMANDS)
def test_each_command_has_an_example_that_it_accepts(cli, name):
    assert name in cli("--help")[1]
    code, output, _ = cli(name, "--help")
    tokens = shlex.split(re.search(r"^Example: paceline (.*)", output, re.MULTILINE)[1])
    tokens = fence_program(tokens) if name == "profile" else tokens
    command, *_ = application(with_settings=True).parse_args(tokens, exit_on_error=False)
    assert (code, command.__name__) == (0, _COMMANDS[name].__name__)
    assert "STR" not in output


def test_help_lists_every_setting(cli):
    output = cli("train", "--help")[1]
    assert all(f"--{name.replace('_', '-')}" in output for name in FIELDS)
    assert cli("--version")[1].strip() == __version__


def test_bash_completes_commands_flags_recipes_and_paths(cli, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.delenv("XDG_DATA_HOME", raising=False)
    assert cli("--install-completion", "--shell", "bash")[0] == 0
    Path("my-run").mkdir()

    def offered(line):
        words = ["paceline", *line.split()]
        script = f"source ~/.bashrc; COMP_WORDS=({' '.join(words)}); COMP_CWORD={len(words) - 1}; "
        script += '$(complete -p paceline | cut -d" " -f3); echo "${COMPREPLY[@]}"'
        return subprocess.run(["bash", "-c", script], capture_output=True, text=True).stdout.split()

    assert offered("e") == ["eval", "export"]
    assert offered("train CartPole-v1 --learning") == ["--learning-rate"]
    assert offered("train --recipe cl") == ["classic"]
    for line in ("eval my", "export my", "report my", "watch my", "profile my", "train --out my"):
        assert offered(line) == ["my-run"], line
