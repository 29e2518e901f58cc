"""Logging to Weights & Biases, tested with its real client in offline mode."""

import json
import struct
from pathlib import Path

import pytest
from toys import quick, rows_in, train, wait_until
from wandb.proto.wandb_internal_pb2 import Record

from paceline.runs import wandb

KEY = "0123456789abcdef0123456789abcdef01234567"
BLOCK_BYTES = 32_768
FILE_HEADER_BYTES = 7
FRAGMENT_HEADER = struct.Struct("<IHB")
WHOLE_RECORD = 1
LAST_FRAGMENT = 4


@pytest.fixture(autouse=True)
def offline(monkeypatch, tmp_path):
    monkeypatch.setenv("WANDB_MODE", "offline")
    monkeypatch.setenv("WANDB_ERROR_REPORTING", "false")
    monkeypatch.setenv("WANDB_API_KEY", KEY)
    for name in ("WANDB_CONFIG_DIR", "WANDB_CACHE_DIR", "WANDB_DATA_DIR"):
        monkeypatch.setenv(name, str(tmp_path / "client"))


def read_records(path):
    """Parse W&B's own file, which is a LevelDB log: blocks of fragments, each with a header."""
    data = path.read_bytes()
    records = []
    record = b""
    offset = FILE_HEADER_BYTES
    while offset + FRAGMENT_HEADER.size <= len(data):
        _checksum, length, kind = FRAGMENT_HEADER.unpack_from(data, offset)
        offset += FRAGMENT_HEADER.size
        record += data[offset : offset + length]
        offset += length
        if kind in (WHOLE_RECORD, LAST_FRAGMENT):
            records.append(Record.FromString(record))
            record = b""
        left_in_block = -offset % BLOCK_BYTES
        if left_in_block < FRAGMENT_HEADER.size:  # No header fits, so the rest is padding.
            offset += left_in_block
    return records


def logged(folder):
    """Return the W&B run in a run folder, and the rows that were logged to it."""
    (path,) = Path(folder).glob("wandb/offline-run-*/*.wandb")
    records = read_records(path)
    rows = [
        {item.key or item.nested_key[0]: json.loads(item.value_json) for item in each.history.item}
        for each in records
        if each.HasField("history")
    ]
    return next(each.run for each in records if each.HasField("run")), rows


@pytest.mark.slow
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


@pytest.mark.slow
def test_a_suites_runs_are_grouped(cli):
    flags = ["--env", "CartPole", "--seeds", 1, "--steps", 512, "--wandb-project", "p"]
    assert cli("bench", "classic", *flags)[0] == 0
    run, rows = logged("runs/classic/CartPole-v1/seed-1")
    assert (run.display_name, run.run_group, len(rows)) == ("CartPole-v1-seed1", "classic", 1)


@pytest.mark.slow
def test_a_failure_is_a_warning_without_the_key(monkeypatch):
    monkeypatch.setenv("WANDB_CONSOLE_MULTIPART", KEY)  # The client quotes what it cannot read.
    with pytest.warns(UserWarning, match="Logging to W&B stopped: .* not affected") as caught:
        assert len(train(quick(), 64, out="run", wandb_project="p")) == 2
    assert [KEY[:20] in str(each.message) for each in caught] == [False]


def test_a_client_that_hangs_is_stopped(monkeypatch):
    monkeypatch.setattr(wandb, "_FINISH_TIMEOUT_S", 0.01)
    with pytest.warns(UserWarning, match="W&B had not finished"):
        assert len(train(quick(), 64, out="run", wandb_project="p")) == 2


KILLED_TRAINER = """
import os, signal
from toys import quick

def die_in_third_iteration(_agent, row):
    if row["steps"] == 96:
        os.kill(os.getpid(), signal.SIGKILL)

quick().learn(1000, out="run", wandb_project="p", callback=die_in_third_iteration, progress=False)
"""


@pytest.mark.slow
def test_the_last_rows_of_a_killed_trainer_are_sent(spawn):
    trainer = spawn("-c", KILLED_TRAINER)
    trainer.wait(timeout=120)

    def has_finished():
        paths = Path("run").glob("wandb/offline-run-*/*.wandb")
        return any(record.HasField("exit") for path in paths for record in read_records(path))

    wait_until(has_finished)
    _, rows = logged("run")
    assert len(rows) >= 2
    assert [row["_step"] for row in rows] == [row["steps"] for row in rows_in("run")]
