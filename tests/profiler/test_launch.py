"""`paceline profile` refuses what it cannot start."""

from pathlib import Path

import pytest


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ([], "Name a script"),
        (["trian.py"], "Did you mean 'train.py'"),
        (["python", "train.py"], "Leave out python"),
        (["-m", "no_such_module"], "no module 'no_such_module'"),
        (["--seconds", "0", "train.py"], "a number above 0"),
        (["--secnds", "3", "train.py"], "--seconds"),
        (["--out", "train.py", "train.py"], "a file is in the way"),
        (["--out", "old", "train.py"], "already holds"),
    ],
)
def test_bad_input_writes_nothing(cli, arguments, words):
    Path("old").mkdir()
    for name in ("train.py", "old/profile.json"):
        Path(name).touch()
    code, _, errors = cli("profile", *arguments)
    assert code == 2
    assert words in errors
    assert len(list(Path().rglob("*"))) == 3
