"""The HTML page in a real browser, and the trace."""

import json
import re
import subprocess
import time
from itertools import pairwise
from pathlib import Path

import pytest
from browser import CHROMIUM, FLAGS
from planted import Toy, loop

from paceline import PPO, profile, span
from paceline.report import report

MARKUP = "</script><img src=x onerror=\"document.title='hacked'\">'<b>$x$"


def rendered(file):
    """Return the page's DOM once its scripts have run, in a browser that has no network."""
    if CHROMIUM is None:
        pytest.skip("needs Chromium")
    flags = ["--headless", "--no-sandbox", *FLAGS, f"--user-data-dir={Path('browser').resolve()}"]
    command = [CHROMIUM, *flags, "--dump-dom", Path(file).resolve().as_uri()]
    dom = subprocess.run(command, capture_output=True, text=True, check=True, timeout=120).stdout
    return re.sub(r"<script>.*?</script>|data-figure=\"[^\"]*\"", "", dom, flags=re.DOTALL)


def titles(dom):
    return re.findall(r'<text class="gtitle"[^>]*>([^<]*)', dom)


@pytest.mark.browser
def test_a_runs_page_has_findings_plots_and_curves(cli):
    @span(MARKUP)
    def log(agent, metrics):
        metrics[MARKUP] = agent.steps

    PPO(Toy(lambda: time.sleep(0.002)), n_steps=64, seed=1).learn(320, out="run", callback=log)
    assert cli("report", "run", "--html", "page.html")[0] == 0
    dom = rendered("page.html")
    assert {
        "Phases",
        "Throughput",
        "Time of each minibatch update",
        "mean_return",
        "value_loss",
    } <= set(titles(dom))
    assert "slow-env" in dom
    assert not re.search(r"<img|<b>|<title>hacked", dom)
    assert any("&lt;b&gt;" in title or "onerror" in title for title in titles(dom))


@pytest.mark.browser
def test_a_logs_page_has_only_spans_and_escapes_their_names():
    Path("log").write_text('"<b>7" took: 1ms\n"12" took: 2ms')
    report("log").html("page.html")
    dom = rendered("page.html")
    assert (titles(dom), "<b>" in dom, "Findings" in dom) == (["Spans"], False, False)


def test_the_trace_has_each_phases_true_length_without_overlap(cli):
    with profile(out="out") as account, span("all"):
        loop(Toy(), 1500)
    assert cli("report", "out", "--trace", "trace.json")[0] == 0
    events = json.loads(Path("trace.json").read_text())["traceEvents"]
    assert all({"name", "ph", "ts", "pid", "tid"} <= set(each) for each in events)
    slices = [each for each in events if each.get("cat") == "phase" and each["tid"] == 1]
    assert all(a["ts"] + a["dur"] <= b["ts"] + 1e-3 for a, b in pairwise(slices))
    for phase, stats in account.phases.items():
        microseconds = sum(each["dur"] for each in slices if each["name"] == phase)
        assert microseconds == pytest.approx(1e6 * stats.total_s)
    assert {"all", "steps/s"} <= {each["name"] for each in events}


@pytest.mark.parametrize("target", ["out/profile.json", "out", "log"])
def test_a_report_never_overwrites_a_profile_or_its_own_source(cli, target):
    with profile(out="out"):
        Path("log").write_text("a took: 1s")
    assert cli("report", "log", "--trace", target)[0] == 2
    assert report("out").to_dict()["wall_s"] > 0
    assert Path("log").read_text() == "a took: 1s"
