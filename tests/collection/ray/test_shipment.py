"""What is sent to a Ray node. These tests need no Ray."""

import importlib
import sys
from pathlib import Path

import pytest

import paceline
from paceline.collection.ray.shipment import CodeBundle


@pytest.fixture
def users_module(tmp_path, monkeypatch):
    """The path of an imported module that is not installed."""
    path = tmp_path / "project" / "my_simulator.py"
    path.parent.mkdir()
    path.write_text("GRAVITY = 9.8\n")
    monkeypatch.syspath_prepend(path.parent)
    importlib.import_module(path.stem)
    yield path
    del sys.modules[path.stem]


def test_the_users_modules_are_packed_but_not_paceline_or_the_wandb_key(users_module, monkeypatch):
    monkeypatch.setenv("WANDB_MODE", "offline")
    monkeypatch.setenv("WANDB_API_KEY", "not-a-real-key")
    shipment = CodeBundle.pack()
    assert shipment.files[str(users_module)] == b"GRAVITY = 9.8\n"
    assert str(users_module.parent) in shipment.search_path
    for installed in (paceline, pytest):
        folder = Path(installed.__file__).parent
        assert not any(Path(name).is_relative_to(folder) for name in shipment.files)
    assert shipment.variables["WANDB_MODE"] == "offline"
    assert "WANDB_API_KEY" not in shipment.variables


def test_a_node_without_the_files_gets_copies(users_module, tmp_path):
    shipment = CodeBundle.pack()
    users_module.unlink()
    search_path_before = sys.path.copy()
    with shipment.unpacked(tmp_path / "scratch"):
        copy = Path(sys.path[0], users_module.name)
    assert copy.is_relative_to(tmp_path / "scratch")
    assert copy.read_text() == "GRAVITY = 9.8\n"
    assert sys.path == search_path_before
