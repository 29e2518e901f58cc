"""The real kernels, compiled from nothing in a copy of the package. See also `test_jit.py`.

A process that starts in the folder of a copy imports that copy, and keeps Numba's cache in it.
"""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from toys import bits

import paceline
from paceline.kernels.simd import LANES

pytestmark = pytest.mark.slow

TESTS = Path(__file__).parents[1]
TRAIN = ("-m", "paceline", "train", "CartPole-v1", "--steps=2048", "--seed=1")

# Numba announces a compilation before it starts, so this can find a miss without waiting for it.
PRINT_KERNELS_NOT_IN_THE_CACHE = """
from paceline.algorithms.ppo.fused.update import train_minibatch
from paceline.kernels.acting import act
from paceline.kernels.jit import load_kernels

class CacheMissError(Exception):
    pass

def stop(message):
    raise CacheMissError

for name, kernel in {"act": act, "train_minibatch": train_minibatch}.items():
    try:
        load_kernels([kernel], stop)
    except CacheMissError:
        print(name)
"""

# The import defines every kernel of a run. The smallest of them is then compiled and called.
RUN_ONE_KERNEL = """
import numpy as np
import paceline.algorithms.ppo.trainer
from paceline.kernels.jit import load_kernels
from paceline.kernels.scan import running_sums, scan

load_kernels([scan], print)
print(running_sums(np.ones((2, 1)), np.zeros((2, 1), bool), 0.5, np.zeros(1)).tolist())
"""

PRINT_OFF_POLICY_KERNELS_THAT_PPO_IMPORTS = """
import sys
from paceline import PPO

PPO("Pendulum-v1", n_steps=64).learn(64, out="imports")
print([name for name in sys.modules if name.startswith("paceline.kernels.off_policy")])
"""

TRAIN_SAC = """
import sys
from paceline import SAC

SAC("Pendulum-v1", recipe="sb3", net_arch=[37], batch_size=50, seed=1).learn(150, out=sys.argv[1])
"""


def copy_package(folder):
    source = Path(paceline.__file__).parent
    return shutil.copytree(
        source, folder / "paceline", ignore=shutil.ignore_patterns("__pycache__")
    )


def copy_with_lanes(folder, lanes):
    package = copy_package(folder)
    simd = package / "kernels/simd.py"
    source, count = re.subn(r"(?m)^LANES = .*$", f"LANES = {lanes}", simd.read_text())
    assert count == 1
    simd.write_text(source)
    return package


def run_python(folder, *arguments, **variables):
    inherited = {name: value for name, value in os.environ.items() if name != "NUMBA_CACHE_DIR"}
    finished = subprocess.run(
        [sys.executable, *arguments],
        cwd=folder,
        env=inherited | variables,
        capture_output=True,
        text=True,
        timeout=600,
    )
    assert finished.returncode == 0, finished.stdout + finished.stderr
    return finished


@pytest.fixture(scope="module")
def compiled(tmp_path_factory):
    """A folder with a copy of the package, and with the run `fresh`, which compiled its kernels."""
    folder = tmp_path_factory.mktemp("compiled")
    copy_package(folder)
    assert "Compiling" in run_python(folder, *TRAIN, "--recipe=classic", "--out=fresh").stderr
    return folder


def test_cached_kernels_give_the_same_bits_as_freshly_compiled_ones(compiled):
    errors = run_python(compiled, *TRAIN, "--recipe=classic", "--out=cached").stderr
    assert "Compiling" not in errors
    fresh, cached = (paceline.PPO.load(compiled / name) for name in ("fresh", "cached"))
    assert bits(fresh) == bits(cached)


def test_ppo_neither_compiles_nor_imports_an_off_policy_kernel(compiled):
    folders = {path.parent.parent.name for path in compiled.rglob("*.kernel")}
    assert folders == {"kernels", "fused"}
    assert run_python(compiled, "-c", PRINT_OFF_POLICY_KERNELS_THAT_PPO_IMPORTS).stdout == "[]\n"


def test_one_compilation_serves_every_shape_of_network(compiled):
    other_network = ("--net-arch=5,300", "--activation=silu", "--threads=2")
    assert "Compiling" not in run_python(compiled, *TRAIN, *other_network).stderr


@pytest.mark.parametrize(
    ("helpers", "expected"),
    [
        ("kernels/functions.py", ["act", "train_minibatch"]),
        ("algorithms/ppo/fused/loss.py", ["train_minibatch"]),
    ],
)
def test_a_changed_helper_invalidates_the_kernels_that_may_call_it(compiled, helpers, expected):
    file = compiled / "paceline" / helpers
    original = file.read_bytes()
    file.write_bytes(original + b"# changed\n")
    try:
        output = run_python(compiled, "-c", PRINT_KERNELS_NOT_IN_THE_CACHE).stdout
    finally:
        file.write_bytes(original)  # The other tests share this copy.
    assert output.split() == expected


def test_kernels_work_in_a_read_only_install_with_no_cache_folder(tmp_path):
    # Permissions do not stop root, so a file stands wherever a cache folder would go.
    for package in list(copy_package(tmp_path).rglob("__init__.py")):
        package.with_name("__pycache__").touch()
    blocked = tmp_path / "blocked"
    blocked.touch()
    variables = dict.fromkeys(("HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"), str(blocked))
    message, sums = run_python(tmp_path, "-c", RUN_ONE_KERNEL, **variables).stdout.splitlines()
    assert "set NUMBA_CACHE_DIR" in message
    assert sums == "[[1.0], [1.5]]"


# A generic CPU has only the baseline instructions, and so no fused multiply-add.
OTHER_CPUS = [pytest.param(8, {"NUMBA_CPU_NAME": "generic"}, id="8 lanes, generic")]
if LANES != 16:  # On a CPU with AVX-512, all the other tests run with 16 lanes.
    OTHER_CPUS.append(pytest.param(16, {}, id="16 lanes"))


@pytest.mark.extras
@pytest.mark.parametrize(("lanes", "variables"), OTHER_CPUS)
def test_acting_and_gradients_are_right_when_compiled_for_another_cpu(tmp_path, lanes, variables):
    """LLVM splits vectors that the CPU lacks, so the AVX-512 layout can be checked anywhere."""
    package = copy_with_lanes(tmp_path, lanes)
    acting = TESTS / "collection/test_fused_actor.py"
    autograd = TESTS / "algorithms/ppo/test_against_autograd.py"
    gradients = f"{autograd}::test_any_network_has_the_gradient_that_autograd_finds[fused]"
    options = ("-q", "-p", "no:cacheprovider", f"--basetemp={tmp_path / 'inner'}")
    run_python(tmp_path, "-m", "pytest", *options, acting, gradients, **variables)
    assert list(package.rglob("*.kernel")), "the tests did not compile the copy"


@pytest.fixture(scope="module")
def compiled_for_sac(tmp_path_factory):
    """Like `compiled`, but for SAC, and with the vector width that this CPU does not use."""
    folder = tmp_path_factory.mktemp("compiled_for_sac")
    copy_with_lanes(folder, 8 if LANES == 16 else 16)
    assert "Compiling" in run_python(folder, "-c", TRAIN_SAC, "fresh").stderr
    return folder


def test_sacs_cached_kernels_and_routines_give_the_bits_of_fresh_ones(compiled_for_sac):
    assert "Compiling" not in run_python(compiled_for_sac, "-c", TRAIN_SAC, "cached").stderr
    fresh, cached = (paceline.SAC.load(compiled_for_sac / name) for name in ("fresh", "cached"))
    assert bits(fresh) == bits(cached)


@pytest.mark.extras
def test_sac_is_right_with_the_other_vector_width(compiled_for_sac, tmp_path):
    files = ("algorithms/off_policy/test_against_sb3.py", "collection/test_exploring_actor.py")
    options = ("-q", "-p", "no:cacheprovider", f"--basetemp={tmp_path}", "-k", "any_shape and SAC")
    finished = run_python(compiled_for_sac, "-m", "pytest", *options, *(TESTS / f for f in files))
    assert "8 passed" in finished.stdout
