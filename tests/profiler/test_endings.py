"""A profile says how its program ended."""

import shutil
import sys
from pathlib import Path

import pytest

from paceline import profile
from paceline.report import report

ENDINGS = {
    "pass": ("finished", ""),
    "sys.exit()": ("finished", ""),
    "try: sys.exit(3)\nexcept SystemExit: pass": ("finished", ""),
    "try: sys.exit(3)\nexcept SystemExit as error: kept = error": ("finished", ""),
    "try: sys.exit(3)\nexcept SystemExit: sys.exit(0)": ("finished", ""),
    "1 / 0": ("failed", "ZeroDivisionError"),
    "try: sys.exit(3)\nfinally: pass": ("failed", "exited with 3"),
    "exit('no GPU')": ("failed", "no GPU"),
    "os._exit(4)": ("failed", "exited with 4"),
    "signal.raise_signal(signal.SIGTERM)": ("stopped", "signal"),
}


@pytest.mark.slow
@pytest.mark.parametrize("ending", ENDINGS)
def test_a_program(spawn, ending):
    Path("program.py").write_text(f"import os, signal, sys\n{ending}\n")
    plain = spawn("program.py")
    profiled = spawn("-m", "paceline", "profile", "--out", "out", "program.py")
    printed = profiled.communicate()[1]
    plain.communicate()
    assert profiled.returncode == plain.returncode
    state, cause = ENDINGS[ending]
    data = report("out").to_dict()
    assert data["state"] == state
    assert cause in (data["cause"] or "")
    assert (f"State: {state}" in printed) == (state != "finished")


def test_a_block():
    with pytest.raises(KeyError), profile("failed"):
        raise KeyError("lost")
    with pytest.raises(SystemExit), profile("exited"):
        sys.exit()
    report("failed").html("page.html")
    assert "State: failed, so it did not finish. KeyError" in Path("page.html").read_text()
    assert report("exited").to_dict()["state"] == "finished"
    Path("failed/status.json").write_text("{")
    assert "Whether it finished is unknown" in str(report("failed"))


def test_a_profile_whose_folder_is_replaced_leaves_the_new_one_alone():
    with profile("out") as account:
        shutil.rmtree("out")
        Path("out/.parts").mkdir(parents=True)
    assert [path.name for path in Path("out").rglob("*")] == [".parts"]
    assert "it was not saved" in str(account)
