"""Each test here compiles from nothing, in a process of its own."""

import shutil
from pathlib import Path

import pytest
from toys import bits

import paceline

TRAIN = ("-m", "paceline", "train", "CartPole-v1", "--steps", "2048")
SEEDED = ("--recipe=classic", "--seed=1")


def run(spawn, *arguments, **variables):
    process = spawn(*arguments, variables=variables)
    _, errors = process.communicate(timeout=300)
    assert process.returncode == 0, errors
    return errors


def test_compiles_once_for_every_shape_and_again_when_a_helper_changes(spawn, tmp_path):
    shutil.copytree(
        Path(paceline.__file__).parent, "paceline", ignore=shutil.ignore_patterns("__pycache__")
    )
    assert "Compiling" in run(spawn, *TRAIN, *SEEDED, "--out=fresh")
    run(spawn, *TRAIN, *SEEDED, "--out=cached")
    assert bits(paceline.PPO.load("fresh")) == bits(paceline.PPO.load("cached"))
    assert "Compiling" not in run(
        spawn, *TRAIN, "--net-arch=5,300", "--activation=silu", "--threads=2"
    )
    with Path("paceline/ppo/fused/functions.py").open("a") as helper:
        helper.write("# changed\n")
    assert "Compiling" in run(spawn, *TRAIN)


def test_a_read_only_install_with_no_cache_folder_still_trains(spawn, tmp_path):
    # Permissions do not stop root, so a file stands wherever a cache folder would go.
    shutil.copytree(
        Path(paceline.__file__).parent, "paceline", ignore=shutil.ignore_patterns("__pycache__")
    )
    for package in list(Path("paceline").rglob("__init__.py")):
        package.with_name("__pycache__").touch()
    blocked = tmp_path / "blocked"
    blocked.touch()
    places = dict.fromkeys(("HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"), str(blocked))
    assert "set NUMBA_CACHE_DIR" in run(spawn, *TRAIN, **places)


@pytest.mark.parametrize("lanes", [8, 16])
def test_the_maths_holds_at_both_vector_widths(spawn, tmp_path, lanes):
    """LLVM splits vectors that the CPU lacks, so the AVX-512 layout can be checked anywhere."""
    copy = shutil.copytree(
        Path(paceline.__file__).parent,
        tmp_path / "paceline",
        ignore=shutil.ignore_patterns("__pycache__"),
    )
    simd = copy / "ppo/fused/simd.py"
    choice = '16 if "+avx512f" in _FEATURES else 8'
    assert choice in simd.read_text()
    simd.write_text(simd.read_text().replace(choice, str(lanes)))
    here = Path(__file__).parent
    tests = (
        here / "test_actor.py",
        here.parent / "test_against_autograd.py::test_any_network_has_autograds_gradient[fused]",
    )
    # The 8-lane run is for a CPU with no more than the baseline instructions, and so no FMA.
    baseline = {"NUMBA_CPU_NAME": "generic"} if lanes == 8 else {}
    process = spawn("-m", "pytest", "-q", "-p", "no:cacheprovider", *tests, variables=baseline)
    output, _ = process.communicate(timeout=600)
    assert process.returncode == 0, output
    assert list(copy.rglob("*.nbi"))
