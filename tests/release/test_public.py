"""The release's public names, signatures and flags, as `interface/` records them.

A later release may add optional arguments and flags. It may not remove, rename or reorder any, or
change a default.
"""

import inspect

import pytest
from release.support import flags_in, parameters, public, read_interface

import paceline

SIGNATURES = read_interface("signatures")
FLAGS = read_interface("flags")
Parameter = inspect.Parameter
POSITIONAL = (Parameter.POSITIONAL_ONLY, Parameter.POSITIONAL_OR_KEYWORD)
VARIADIC = (Parameter.VAR_POSITIONAL, Parameter.VAR_KEYWORD)


def released_parameters(name):
    function = eval(f"lambda {SIGNATURES[name][1:-1]}: None")
    return list(inspect.signature(function).parameters.values())


def members(owner):
    return {name for name in dir(owner) if not name.startswith("_")}


def listed(owner):
    return {name.partition(".")[2] for name in SIGNATURES if name.startswith(f"{owner}.")}


@pytest.mark.parametrize("name", SIGNATURES)
def test_every_call_that_the_release_took_is_still_taken(name):
    current = parameters(name)
    released = released_parameters(name)
    by_name = {each.name: each for each in current}
    for position, old in enumerate(released):
        if old.kind in VARIADIC:
            assert old.kind in [each.kind for each in current]
            continue
        new = current[position] if old.kind in POSITIONAL else by_name[old.name]
        assert new.kind in (old.kind, Parameter.POSITIONAL_OR_KEYWORD), old.name
        if old.kind != Parameter.POSITIONAL_ONLY:
            assert new.name == old.name
        if old.default is not Parameter.empty:
            assert new.default == old.default, old.name


@pytest.mark.parametrize("name", SIGNATURES)
def test_no_call_needs_more_arguments_than_in_the_release(name):
    def required(found):
        return [each for each in found if each.default is each.empty and each.kind not in VARIADIC]

    assert len(required(parameters(name))) <= len(required(released_parameters(name)))


def test_nothing_becomes_public_by_accident():
    """A name that is meant to be public gets a line in `interface/signatures.yaml`."""
    top_level = {name for name in SIGNATURES if "." not in name}
    assert members(paceline) == set(paceline.__all__) == top_level
    for agent_type in (paceline.PPO, paceline.SAC, paceline.TD3, paceline.DQN):
        assert members(agent_type) == listed("PPO") | {"steps", "settings"}
    assert members(paceline.Stream) == listed("Stream")
    assert set(public("report.__all__")) == listed("report")
    assert set(public("bench.__all__")) == listed("bench")


@pytest.mark.parametrize("command", FLAGS)
def test_the_help_lists_every_command_and_flag(cli, command):
    assert command in cli("--help")[1].split()
    code, output, _ = cli(command, "--help")
    assert code == 0
    assert set(FLAGS[command]) - set(flags_in(output)) == set()


def test_the_version_and_the_short_flag_for_help(cli):
    code, output, _ = cli("--version")
    assert (code, output.strip()) == (0, paceline.__version__)
    assert cli("-h") == cli("--help")


@pytest.mark.slow
def test_the_packages_load_on_first_use(spawn):
    code = "import paceline; print(paceline.report.compare.__name__, paceline.bench.bench.__name__)"
    assert spawn("-c", code).communicate() == ("compare bench\n", "")
