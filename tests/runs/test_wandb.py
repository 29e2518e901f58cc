"""Weights & Biases, with its real client, offline."""

import json
import struct
from pathlib import Path

import pytest
from toys import quick, rows_in, train
from wandb.proto.wandb_internal_pb2 import Record

from paceline.runs import wandb

KEY = "0123456789abcdef0123456789abcdef01234567"
_BLOCK, _HEADER = 32_768, 7


@pytest.fixture(autouse=True)
def offline(monkeypatch, tmp_path):
    monkeypatch.setenv("WANDB_MODE", "offline")
    monkeypatch.setenv("WANDB_ERROR_REPORTING", "false")
    monkeypatch.setenv("WANDB_API_KEY", KEY)
    for name in ("WANDB_CONFIG_DIR", "WANDB_CACHE_DIR", "WANDB_DATA_DIR"):
        monkeypatch.setenv(name, str(tmp_path / "client"))


def logged(folder):
    """The run, and its rows, from W&B's own file. That is a LevelDB log."""
    (path,) = Path(folder).glob("wandb/offline-run-*/*.wandb")
    data, offset, part, records = path.read_bytes(), _HEADER, b"", []
    while offset + _HEADER <= len(data):
        _, length, kind = struct.unpack_from("<IHB", data, offset)
        offset += _HEADER + length
        part += data[offset - length : offset]
        if kind in (1, 4):
            records, part = [*records, Record.FromString(part)], b""
        offset += -offset % _BLOCK * (-offset % _BLOCK < _HEADER)
    rows = [
        {item.key or item.nested_key[0]: json.loads(item.value_json) for item in each.history.item}
        for each in records
        if each.HasField("history")
    ]
    return next(each.run for each in records if each.HasField("run")), rows


def test_a_run_is_logged_under_its_name_and_the_key_is_nowhere(cli):
    flags = ["--steps", 128, "--n-steps", 64, "--seed", 7, "--out", "run", "--wandb-project", "p"]
    code, output, errors = cli("train", "CartPole-v1", *flags)
    run, rows = logged("run")
    assert (code, run.project, run.display_name, run.run_group) == (0, "p", "CartPole-v1-seed7", "")
    assert [(row["_step"], row["rollout/ep_rew_mean"]) for row in rows] == [
        (row["steps"], row["mean_return"]) for row in rows_in("run")
    ]
    assert ("n_steps", "64") in [(each.key, each.value_json) for each in run.config.update]
    assert KEY not in output + errors
    assert not any(
        KEY.encode() in each.read_bytes() for each in Path("run").rglob("*") if each.is_file()
    )


def test_a_suites_runs_are_grouped(cli):
    flags = ["--env", "CartPole", "--seeds", 1, "--steps", 512, "--wandb-project", "p"]
    assert cli("bench", "classic", *flags)[0] == 0
    run, rows = logged("runs/classic/CartPole-v1/seed-1")
    assert (run.display_name, run.run_group, len(rows)) == ("CartPole-v1-seed1", "classic", 1)


def test_a_failure_is_a_warning_without_the_key(monkeypatch):
    monkeypatch.setenv("WANDB_CONSOLE_MULTIPART", KEY)  # The client quotes what it cannot read.
    with pytest.warns(UserWarning, match="Logging to W&B stopped: .* not affected") as caught:
        assert len(train(quick(), 64, out="run", wandb_project="p")) == 2
    assert [KEY[:20] in str(each.message) for each in caught] == [False]


def test_a_client_that_hangs_is_stopped(monkeypatch):
    monkeypatch.setattr(wandb, "_FINISH_S", 0.01)
    with pytest.warns(UserWarning, match="W&B had not finished"):
        assert len(train(quick(), 64, out="run", wandb_project="p")) == 2
