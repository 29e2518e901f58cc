"""`--help`, and completion in a real shell."""

import re
import shlex
import subprocess
from pathlib import Path

import pytest

from paceline import __version__
from paceline.algorithms.table import ALGORITHMS, all_schemas, schema_of
from paceline.cli.commands import _COMMANDS, application
from paceline.cli.flags import flag_of
from paceline.cli.profile import mark_program_arguments


@pytest.mark.parametrize("name", _COMMANDS)
def test_each_command_has_an_example_that_it_accepts(cli, name):
    assert name in cli("--help")[1]
    code, output, _ = cli(name, "--help")
    tokens = shlex.split(re.search(r"^Example: paceline (.*)", output, re.MULTILINE)[1])
    tokens = mark_program_arguments(tokens) if name == "profile" else tokens
    command, *_ = application().parse_args(tokens, exit_on_error=False)
    assert (code, command.__name__) == (0, _COMMANDS[name].__name__)
    assert "STR" not in output


@pytest.mark.parametrize("algo", ALGORITHMS)
def test_help_lists_the_settings_and_recipes_of_one_algorithm(cli, algo):
    output = cli("train", "--algo", algo, "--help")[1]
    assert output == cli("train", "-h", f"--algo={algo}")[1]
    listed = set(re.findall(r"^  ([\w-]+)", output, re.MULTILINE))
    every_flag = {flag_of(name) for schema in all_schemas() for name in schema.fields}
    assert listed & every_flag == set(map(flag_of, schema_of(algo).fields))
    assert listed >= set(schema_of(algo).recipes)


def test_help_is_ppos_and_points_to_the_others(cli):
    output = cli("train", "--help")[1]
    assert output == cli("train", "--algo", "ppo", "--help")[1]
    assert "paceline train --algo sac|td3|dqn --help" in output
    code, output, errors = cli("train", "--algo", "sca", "--help")
    assert (code, output) == (2, "")
    assert "There is no algorithm 'sca'. This version has ppo, sac, td3, dqn." in errors
    assert cli("--version")[1].strip() == __version__


def test_help_gives_the_default_recipes_values_beside_sb3s(cli):
    output = " ".join(cli("train", "--algo", "sac", "--help")[1].split())
    batch_size = schema_of("sac").recipes["default"]["batch_size"]
    assert f"minibatch. Default: {batch_size} (SB3's: 256)." in output


@pytest.mark.slow
def test_a_ppo_user_imports_no_other_algorithm(spawn):
    program = """
import sys
from paceline.cli.app import main
main(["train", "--help"])
main(["train", "--n-steps=8", "--no-normalize-obs", "--out", "run", "--resume"])
print([name for name in ("sac", "td3", "dqn") if f"paceline.algorithms.{name}" in sys.modules])
"""
    output, errors = spawn("-c", program).communicate()
    assert output.endswith("\n[]\n")
    assert "There is no run" in errors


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
    assert offered("train CartPole-v1 --learning") == ["--learning-rate", "--learning-starts"]
    assert offered("train --recipe cl") == ["classic"]
    assert offered("train --algo s") == offered("bench --algo s") == ["sac"]
    assert "default" in offered("train --recipe de")
    assert offered("train --buffer") == offered("bench --buffer") == ["--buffer-size"]
    for line in ("eval my", "export my", "report my", "watch my", "profile my", "train --out my"):
        assert offered(line) == ["my-run"], line
