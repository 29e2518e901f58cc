"""The public surface, spelled out. A release may add to these lists, and never take from them."""

import inspect

import pytest

import paceline
from paceline.cli.commands import _COMMANDS

ARGUMENTS = {
    "PPO.load": "path env settings",
    "PPO.learn": "steps callback progress out resume tensorboard wandb_project",
    "PPO.predict": "observation state episode_start deterministic action_masks",
    "PPO.value": "observation state episode_start",
    "PPO.action_probs": "observation state episode_start action_masks",
    "PPO.evaluate": "episodes env stochastic seed video settings",
    "PPO.env_method": "name args kwargs",
    "PPO.save": "path",
    "PPO.export": "path",
    "PPO.close": "",
    "Stream": "path fps max_bytes",
    "Stream.send": "state",
    "Stream.send_static": "layer",
    "Stream.mark_episode": "",
    "Stream.close": "",
    "Timer": "env out_keys time_key",
    "make": "env env_kwargs max_episode_steps frame_skip frame_stack more_kwargs",
    "profile": "out",
    "race": "a b rounds progress",
    "rollout": "env policy steps seed stop_at_done deterministic",
    "span": "name",
    "watch": "folder port host",
    "report.report": "path each",
    "report.compare": "a b",
    "bench.bench": "suite env seeds steps recipe jobs ray shard out dry_run progress tensorboard "
    "wandb_project settings",
}
FLAGS = {
    "train": "env steps out resume recipe config behavior ray tensorboard wandb_project json "
    "settings",
    "eval": "run episodes env env_kwargs max_episode_steps stochastic seed video json",
    "export": "run file",
    "profile": "program out seconds",
    "report": "path html trace csv markdown each json",
    "compare": "a b json",
    "race": "a b rounds json",
    "watch": "folder port host",
    "bench": "suite env seeds steps recipe jobs ray shard out dry_run tensorboard wandb_project "
    "json settings",
    "--install-completion": "shell",
}


def parameters(function):
    return " ".join(name for name in inspect.signature(function).parameters if name != "self")


def members(owner):
    return {name for name in dir(owner) if not name.startswith("_")}


@pytest.mark.parametrize("name", ARGUMENTS)
def test_arguments(name):
    found = paceline
    for part in name.split("."):
        found = getattr(found, part)
    assert parameters(found) == ARGUMENTS[name]


def test_nothing_else_is_public():
    def listed(owner):
        return {name.partition(".")[2] for name in ARGUMENTS if name.startswith(f"{owner}.")}

    assert members(paceline) == {"PPO", *(name for name in ARGUMENTS if "." not in name)}
    assert members(paceline.PPO) == listed("PPO") | {"steps", "settings"}
    assert members(paceline.Stream) == listed("Stream")
    assert set(paceline.report.__all__) == listed("report")
    assert set(paceline.bench.__all__) == listed("bench")


def test_flags():
    assert {name: parameters(command) for name, command in _COMMANDS.items()} == FLAGS


def test_the_packages_load_on_first_use(spawn):
    code = "import paceline; print(paceline.report.compare.__name__, paceline.bench.bench.__name__)"
    assert spawn("-c", code).communicate() == ("compare bench\n", "")
