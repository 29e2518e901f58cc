"""The profiles, the suite and the recording that the release stored open whole, and go on."""

import csv
import json
import shutil
import struct
from pathlib import Path

import msgspec
import numpy as np
import pytest
from release.support import (
    SAMPLES,
    assert_holds,
    assert_shape,
    contents,
    copy_sample,
    read_interface,
    read_json,
    read_rows,
)

from paceline import Stream
from paceline.bench import bench
from paceline.report import compare, report

EXPECTED = read_json(SAMPLES / "expected.json")
SHAPES = read_interface("json")
RUNS = [f"runs/{name}" for name in ("mlp", "masked", "dict", "image", "lstm", "own-encoder")]


def account_as_released(folder):
    """Beside the raw account, `profile.json` holds the figures that the release made of it.

    Findings are left out, since a later release may have other rules for them.
    """
    data = read_json(SAMPLES / folder / "profile.json")
    return {key: data[key] for key in SHAPES["account"] if key != "findings"}


@pytest.mark.parametrize("folder", RUNS)
def test_the_report_of_a_run(folder):
    data = report(SAMPLES / folder).to_dict()
    assert_holds(data, account_as_released(folder))
    last_row = read_rows(SAMPLES / folder / "metrics.jsonl")[-1]
    del last_row["format_version"]
    assert_holds(data, {"metrics": last_row, "mean_return": last_row["mean_return"]})


@pytest.mark.parametrize(("name", "finding"), [("before", "slow-env"), ("after", "slow-reset")])
def test_the_report_of_a_profile(cli, name, finding):
    folder = SAMPLES / "profiles" / name
    code, output, _ = cli("report", folder, "--json")
    data = json.loads(output)
    assert code == 0
    assert data == report(folder / "profile.json").to_dict()
    assert_shape(data, SHAPES["account"])
    assert_shape(data["phases"]["env_step"], SHAPES["sampled_phase"])
    assert_holds(data, account_as_released(f"profiles/{name}"))

    (released,) = read_json(folder / "profile.json")["findings"]
    # An estimate now includes its share of the time that was queued for a core, which is 1% here.
    found = {each["id"]: each for each in data["findings"]}[finding]
    assert_holds(found, released, tolerance=0.02)
    assert finding in cli("report", folder)[1]


def test_two_profiles_are_compared(cli):
    before = SAMPLES / "profiles/before"
    after = SAMPLES / "profiles/after"
    data = compare(before, after).to_dict()
    assert_shape(data, SHAPES["compare"])
    assert_holds(data, EXPECTED["comparison"])
    assert_holds(data["b"], account_as_released("profiles/after"))
    assert "slow-reset" in cli("compare", before, after)[1]


@pytest.mark.slow
@pytest.mark.parametrize("folder", ["runs/mlp", "profiles/after"])
def test_a_page_and_a_trace_are_written(cli, folder):
    assert cli("report", SAMPLES / folder, "--html", "page.html", "--trace", "trace.json")[0] == 0
    assert "env_step" in Path("page.html").read_text("utf-8")
    events = read_json("trace.json")["traceEvents"]
    microseconds = sum(event["dur"] for event in events if event["name"] == "env_step")
    released = account_as_released(folder)["phases"]["env_step"]["total_s"]
    assert microseconds / 1e6 == pytest.approx(released)


def test_a_suite_keeps_its_scores(cli):
    suite = copy_sample("suite")
    assert_holds(report(suite).to_dict(), EXPECTED["suite"])
    assert cli("report", suite, "--csv", "scores.csv", "--markdown", "scores.md")[0] == 0
    assert "CartPole-v1" in Path("scores.md").read_text("utf-8")
    base, quick = csv.DictReader(Path("scores.csv").read_text("utf-8").splitlines())
    assert (base["variant"], quick["variant"]) == ("base", "quick")
    assert float(base["mean_return"]) == EXPECTED["suite"]["envs"]["CartPole-v1"]["mean_return"]
    columns = "env variant steps seeds planned mean_return std_return steps_per_s published "
    columns += "published_std human_normalized rllib_target returns is_complete notes"
    assert list(base)[:15] == columns.split()


@pytest.mark.slow
def test_the_files_of_a_suite_are_written_from_python():
    result = report(SAMPLES / "suite")
    result.csv(file="scores.csv")
    result.markdown(file="scores.md")
    result.html(file="scores.html")
    for file in ("scores.csv", "scores.md", "scores.html"):
        assert "CartPole-v1" in Path(file).read_text("utf-8")


def test_a_finished_suite_is_not_run_again():
    suite = copy_sample("suite")
    before = {**contents(suite / "base"), **contents(suite / "quick")}
    result = bench(SAMPLES / "sample.yaml", out=suite, progress=False)
    assert result.failed == []
    assert "CartPole-v1" in str(result)
    assert_holds(result.to_dict(), EXPECTED["suite"])
    assert {**contents(suite / "base"), **contents(suite / "quick")} == before
    with pytest.raises(ValueError, match="gamma"):
        bench(suite=SAMPLES / "sample.yaml", out=suite, progress=False, gamma=0.5)


@pytest.mark.slow
def test_a_suite_gains_a_seed(cli):
    suite = copy_sample("suite")
    shutil.copy(SAMPLES / "sample.yaml", ".")
    old_runs = [suite / run["path"] for run in EXPECTED["suite"]["runs"]]
    before = [contents(run) for run in old_runs]
    flags = ["--seeds", 2, "--out", suite, "--jobs", 1, "--json"]
    code, output, errors = cli("bench", "sample.yaml", *flags)
    assert code == 0, errors
    assert [contents(run) for run in old_runs] == before

    data = json.loads(output)
    assert_shape(data, SHAPES["suite"])
    assert data["variants"] == report(suite).to_dict()["variants"]
    assert [run["state"] for run in data["runs"]] == ["finished"] * 4
    for variant, released in EXPECTED["suite"]["variants"].items():
        old = released["envs"]["CartPole-v1"]["mean_return"]
        new = read_rows(suite / variant / "CartPole-v1/seed-2/metrics.jsonl")[-1]["mean_return"]
        expected = {"seeds": [1, 2], "returns": [old, new], "mean_return": (old + new) / 2}
        assert_holds(data["variants"][variant]["envs"]["CartPole-v1"], expected)
        assert data["variants"][variant]["aggregate"]["runs"] == 2


def decode_array(code, data):
    assert code == 1
    dtype, shape, values = msgspec.msgpack.decode(bytes(data))
    return np.frombuffer(values, dtype).reshape(shape).tolist()


def read_frames(recording):
    """Each frame's episode, state and static layer, read as the manual describes the format."""
    frames = []
    for segment in sorted(Path(recording, "frames").glob("*.bin")):
        assert int(segment.name.partition("-")[0]) == len(frames)
        data = segment.read_bytes()
        layer = None
        while data:
            kind, length, episode = struct.unpack_from("<BII", data)
            state = msgspec.msgpack.decode(data[9 : 9 + length], ext_hook=decode_array)
            data = data[9 + length :]
            if kind == 2:
                layer = state
            else:
                frames.append((episode, state, layer))
    return frames


def test_a_recording_is_continued():
    recording = copy_sample("recording")
    old_frames = read_frames(recording)
    assert [(episode, state["n"]) for episode, state, _ in old_frames] == [
        (1, 0),
        (1, 1),
        (2, 2),
        (2, 3),
    ]
    with Stream(recording, fps=10) as stream:
        stream.send_static(layer={"lines": [[(0, 0), (5, 5)]]})
        stream.send(state={"n": 4, "cars": {"x": np.array([4.0, 5.0])}})
        stream.mark_episode()
        stream.send({"n": 5})
    layer = {"lines": [[[0, 0], [5, 5]]]}
    new_frames = [(3, {"n": 4, "cars": {"x": [4, 5]}}, layer), (4, {"n": 5}, layer)]
    assert read_frames(recording) == old_frames + new_frames
    assert read_json(recording / "frames/recording.json")["fps"] == 10
    assert read_json(recording / "frames/status.json")["state"] == "finished"


def test_a_recording_that_was_cut_off_keeps_its_whole_frames():
    recording = copy_sample("recording")
    (segment,) = (recording / "frames").glob("*.bin")
    segment.write_bytes(segment.read_bytes()[:-3])
    stream = Stream(path=recording, max_bytes=100_000)
    stream.send({"n": 3})
    stream.close()
    names = sorted(path.name for path in (recording / "frames").glob("*.bin"))
    assert names == ["000000000000-1.bin", "000000000003-3.bin"]
    with pytest.raises(ValueError, match="closed"):
        stream.send({})
