"""The profiler names parts of paceline by strings, which no linter follows through a renaming."""

import ast
import importlib.util
from pathlib import Path

import pytest

import paceline.profiler
from paceline.profiler.hooking import targets
from paceline.profiler.sampling import stacks
from paceline.profiler.sampling.sampler import Sampler

HOOKED_METHODS = [
    (module, class_name, method)
    for table in (targets.BASE_CLASSES, targets.SINGLE_CLASSES)
    for module, classes in table.items()
    for class_name, methods in classes.items()
    for method in methods
    if module.startswith("paceline.")
]


def definitions(node):
    """Return the classes and functions that a module or a class defines, by name."""
    return {
        each.name: each for each in node.body if isinstance(each, ast.ClassDef | ast.FunctionDef)
    }


def test_every_module_that_a_string_names_exists():
    names = set()
    for path in Path(paceline.profiler.__file__).parent.rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Constant) and str(node.value).startswith("paceline."):
                names.add(node.value)
    assert names > {module for module, _, _ in HOOKED_METHODS} > set()
    assert [name for name in names if importlib.util.find_spec(name) is None] == []


@pytest.mark.parametrize(("module", "class_name", "method"), HOOKED_METHODS)
def test_every_hooked_method_exists(module, class_name, method):
    """This reads the source, because importing a learner would load PyTorch."""
    source = Path(importlib.util.find_spec(module).origin).read_text()
    cls = definitions(ast.parse(source))[class_name]
    assert method in definitions(cls)


def test_the_signal_handler_that_stacks_leave_out_exists():
    assert stacks.SIGNAL_SAMPLER_NAME in vars(Sampler)
