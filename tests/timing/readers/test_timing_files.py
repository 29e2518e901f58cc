"""Reports on logs of timing lines, and on ML-Agents' timers."""

import gzip
import json
import subprocess
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from paceline.report import report
from paceline.timing.readers.logs import MAX_LINE, parse_line, read_log

LOG = 'INFO:root:"emit" took: 1.5ms\nstarting\n"run example" took: 2s\n"emit" took: 500\xb5s\n'
PREFIXES = [
    *("", "INFO:smarts.core:", "2026-01-02 03:04:05,678 - sim - INFO - ", "[12:00:01] ", "sim: "),
    *("12:00:01.5 ", "I 12:00 | main | ", "\x1b[32mINFO\x1b[0m ", "2026-01-02T03:04:05Z DEBUG "),
    *("1700000000.123 ", "[sim][12:00:01]", "1/2/2026 3:04:05 PM ", "INFO:my-sim:", "7,INFO,"),
    *('{"level": "info", "message": "', '{"message":"'),
]
UNITS = {"s": 1, "ms": 1e-3, "us": 1e-6, "\xb5s": 1e-6, "\u03bcs": 1e-6, "ns": 1e-9}


def totals(path):
    spans = report(path).to_dict()["spans"]
    return {name: (each["count"], round(each["total_s"], 9)) for name, each in spans.items()}


@given(
    st.sampled_from(PREFIXES),
    st.from_regex(r"[a-zé]{1,8}([ ./_]|::)[a-z0-9]{1,8}", fullmatch=True),
    st.sampled_from(['"', "'", ""]),
    st.floats(0, 1e6),
    st.sampled_from(["{:f}", "{:e}", "{:g} "]),
    st.sampled_from(list(UNITS)),
)
def test_a_line_in_any_spelling(prefix, name, quote, value, form, unit):
    number = form.format(abs(value))
    line = f"{prefix}{quote}{name}{quote} took: {number}{unit}"
    assert parse_line(line) == (name, float(number) * UNITS[unit])


def test_a_message_that_a_json_log_repeats_counts_once():
    line = json.dumps({"text": 'INFO | "a" took: 1s', "record": {"message": '"a" took: 1s'}})
    assert parse_line(line) == ("a", 1)


@given(st.text(), st.text())
def test_no_line_raises(before, after):
    timing = parse_line(f"{before}took:{after}")
    assert timing is None or timing[1] >= 0


@given(st.integers(1, 40))
def test_chunks_may_end_anywhere(size):
    chunks = [LOG[start : start + size] for start in range(0, len(LOG), size)]
    assert read_log(chunks, "log", print) == read_log([LOG], "log", print)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "cp1252"])
@pytest.mark.parametrize("compress", [bytes, gzip.compress])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_files_as_people_save_them(encoding, compress, newline):
    Path("log").write_bytes(compress(LOG.rstrip().replace("\n", newline).encode(encoding)))
    assert totals("log") == {"run example": (1, 2), "emit": (2, 0.002)}


def test_a_log_that_mixes_utf_8_with_windows_1252_loses_no_timing():
    Path("log").write_bytes(LOG.encode("cp1252") + (LOG + '"emit" took: 1000\u03bcs\n').encode())
    assert totals("log") == {"run example": (2, 4), "emit": (5, 0.005)}


def test_standard_input_and_each(spawn):
    arguments = ("-m", "paceline", "report", "-", "--each", "emit", "--json")
    result = json.loads(spawn(*arguments, stdin=subprocess.PIPE).communicate(LOG)[0])
    assert result["each_s"] == pytest.approx([0.0015, 0.0005])
    assert (result["spans"]["emit"]["mean_s"], result["wall_s"]) == (pytest.approx(0.001), None)


def test_each_lists_in_order_and_suggests_a_name(cli):
    Path("log").write_text(LOG)
    assert cli("report", "log", "--each", "emit")[1].startswith("emit 1: 1.5 ms\nemit 2: 500 us\n")
    assert "Did you mean 'emit'" in cli("report", "log", "--each", "emitt")[2]


@pytest.mark.slow
def test_each_keeps_the_order_of_more_occurrences_than_stay_in_memory():
    Path("log").write_text("".join(f"a took: {n}s\n" for n in range(140_000)))
    assert list(report("log", each="a").occurrences()) == list(range(140_000))


def test_percentiles():
    Path("log").write_text("".join(f"a took: {n}ms\n" for n in range(1, 1001)))
    span = report("log").to_dict()["spans"]["a"]
    assert [span[f"p{n}_s"] for n in (50, 90, 99)] == pytest.approx([0.5, 0.9, 0.99], rel=0.025)


def test_broken_lines_are_counted_and_reported(cli):
    broken = ["1,5ms", "-3ms", "nanms", "1e999s", "12", "3 steps", "4min", "5s/it"]
    broken += ["1s 500ms", '1ms, "send" took: 2ms']
    lines = [f'"emit" took: {each}' for each in broken] + ["x" * 9 * MAX_LINE + " took: 1s"]
    Path("log").write_text(LOG + "\n".join(lines))
    result = report("log").to_dict()
    assert (result["broken_lines"], result["spans"]["emit"]["count"]) == (11, 2)
    assert "Left out 11 broken timing lines. The first is line 5" in cli("report", "log")[1]


@pytest.mark.parametrize("data", [b"", b"hello\n", bytes(range(256)), b"{}", b"a took: soon"])
def test_a_file_without_timing_lines_gets_an_example_of_one(cli, data):
    Path("log").write_bytes(data)
    code, _, errors = cli("report", "log")
    assert (code, '"NAME" took: 1.5ms' in errors) == (2, True)


def test_a_cut_off_gzip_gives_what_it_has():
    text = "".join(f"a took: {n}ms\n" for n in range(9999))
    Path("log.gz").write_bytes(gzip.compress(text.encode())[:9000])
    assert 0 < totals("log.gz")["a"][0] < 9999
    assert "cut off" in str(report("log.gz"))


def test_a_json_log_with_too_many_names():
    lines = (json.dumps({"message": f'"step {n}" took: 1ms', "self": 1}) for n in range(1500))
    Path("log").write_text("\n".join(['{"message": "start", "account": "me"}', *lines]))
    spans = totals("log")
    assert (spans["step 7"], spans["(other spans)"], len(spans)) == ((1, 0.001), (500, 0.5), 1001)


def timer(total, count=1, is_parallel=False, **children):
    return {"total": total, "count": count, "self": 0, "is_parallel": is_parallel} | (
        {"children": children} if children else {}
    )


def test_ml_agents_timers(cli):
    worker = timer(30, is_parallel=True, exchange=timer(25, 50), copy=timer(1, 50))
    tree = timer(20, advance=timer(19, 50, workers=worker, update=timer(4, 5, copy=timer(2, 5))))
    tree = {"name": "root", "gauges": {"Reward": {"value": float("nan")}}, **tree}
    Path("t.json").write_text(json.dumps(tree, indent=4), "utf-16")
    result = report("t.json").to_dict()
    assert totals("t.json") == {
        "workers": (1, 30),
        "exchange": (50, 25),
        "advance": (50, 19),
        "update": (5, 4),
        "update/copy": (5, 2),
        "workers/copy": (50, 1),
    }
    assert (result["wall_s"], result["spans"]["update"]["p50_s"]) == (20, None)
    output = cli("report", "t.json")[1]
    assert "\nadvance " in output
    assert "\n    exchange " in output
    assert "parallel workers" in output


def test_long_names_of_timers_stay_apart(cli):
    step = timer(2, **{"communicator.exchange": timer(1), "steps_from_proto": timer(1)})
    worker = timer(2, **{"UnityEnvironment.step": step})
    Path("timers.json").write_text(json.dumps(timer(9, worker_root=worker, setup=worker)))
    assert cli("report", "timers.json")[1].count("\n    communicator.exchange ") == 2
    assert cli("compare", "timers.json", "timers.json")[1].count("/communicator.exchange ") == 2


@pytest.mark.parametrize("depth", [150, 5000])
def test_timers_that_are_cut_off_or_too_deep(cli, depth):
    text = '{"total": 1, "count": 1, "children": {"a": ' * depth + json.dumps(timer(1))
    for ending in ("", "}}" * depth):
        Path("timers.json").write_text(text + ending)
        code, _, errors = cli("report", "timers.json")
        assert (code, "timers.json is " in errors) == (2, True)
