"""Numba's cache, shown with a kernel that is small enough to compile in a moment."""

import importlib.util
import shutil
import sys
from pathlib import Path

import pytest

from paceline.kernels.jit import load_kernels

HELPER = """
from paceline.kernels.jit import helper

@helper
def scale(x):
    return {factor} * x
"""
KERNEL = """
from paceline.kernels.jit import kernel
from small_helper import scale

@kernel("i8(i8)")
def apply(x):
    return scale(x)
"""


@pytest.fixture
def load(monkeypatch):
    """Import a folder's kernel anew, and load it. Returns it and the messages for the user."""

    def import_file(path):
        spec = importlib.util.spec_from_file_location(path.stem, path.resolve())
        module = importlib.util.module_from_spec(spec)
        monkeypatch.setitem(sys.modules, path.stem, module)
        spec.loader.exec_module(module)
        return module

    def load_kernel(folder):
        import_file(Path(folder, "small_helper.py"))
        kernel = import_file(Path(folder, "small_kernel.py")).apply
        messages = []
        load_kernels([kernel], messages.append)
        return kernel, messages

    Path("first").mkdir()
    Path("first/small_helper.py").write_text(HELPER.format(factor=2))
    Path("first/small_kernel.py").write_text(KERNEL)
    monkeypatch.setattr("numba.config.CACHE_DIR", "")  # The cache goes beside the source.
    return load_kernel


def test_a_kernel_is_compiled_once_with_one_message(load):
    fresh, (message,) = load("first")
    assert "This happens once" in message
    cached, messages = load("first")
    assert messages == []
    assert fresh(3) == cached(3) == cached.unchecked()(3) == 6


def test_a_kernel_is_compiled_again_when_a_helper_beside_it_changes(load):
    """A process reads a folder's files only once, so each version gets a folder of its own."""
    load("first")
    shutil.copytree("first", "unchanged")
    shutil.copytree("first", "changed")
    Path("changed/small_helper.py").write_text(HELPER.format(factor=10))
    assert load("unchanged")[1] == []
    kernel, messages = load("changed")
    assert len(messages) == 1
    assert kernel(3) == 30


DAMAGE = {
    "empty": lambda data: b"",
    "cut off": lambda data: data[: len(data) // 2],
    "zeroed in the middle": lambda data: data[:900] + bytes(200) + data[1100:],
    "text": lambda data: b"not a kernel" * 9,
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_cache_file_costs_one_recompile(load, damage):
    load("first")
    (file,) = Path("first").rglob("*.kernel")
    file.write_bytes(DAMAGE[damage](file.read_bytes()))
    kernel, messages = load("first")
    assert (kernel(3), len(messages)) == (6, 1)
    assert load("first")[1] == []


def test_a_cache_file_that_can_be_neither_read_nor_replaced_costs_a_recompile(load):
    load("first")
    (file,) = Path("first").rglob("*.kernel")
    file.unlink()
    file.mkdir()
    kernel, messages = load("first")
    assert (kernel(3), len(messages)) == (6, 1)


@pytest.mark.slow
def test_each_kind_of_cpu_has_its_own_file_and_never_takes_anothers(load, spawn):
    script = "import small_kernel; print(small_kernel.apply(3))"
    variables = {"NUMBA_CPU_NAME": "generic", "NUMBA_CACHE_DIR": ""}
    other_cpu = spawn("-c", script, cwd="first", variables=variables)
    assert other_cpu.communicate()[0] == "6\n"
    (theirs,) = Path("first").rglob("*.kernel")
    assert len(load("first")[1]) == 1
    (ours,) = set(Path("first").rglob("*.kernel")) - {theirs}
    shutil.copy(theirs, ours)
    assert len(load("first")[1]) == 1
