"""The manual's code and commands run, its links lead somewhere, and the examples work."""

import json
import os
import re
import runpy
import shlex
import sys
import urllib.request
from pathlib import Path

import nbclient
import nbformat
import pytest

from benchmarks.browser import viewer
from paceline.cli.commands import application

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
BLOCK = re.compile(r'^```(\w+)(?: title="(.*?)")?\n(.*?)^```', re.DOTALL | re.MULTILINE)


def blocks(page):
    return BLOCK.findall(page.read_text("utf-8"))


@pytest.fixture
def command(cli, spawn, monkeypatch):
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")

    def run(program, name, *arguments):
        assert program == "paceline"
        if name == "watch":
            opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
            with viewer(*arguments) as server:
                assert "result" in json.load(opener.open(f"{server.address}api/entries"))
            return
        if name == "profile":  # It replaces its process.
            process = spawn("-m", program, name, *arguments)
            errors, code = process.communicate(timeout=300)[1], process.returncode
        else:
            code, _, errors = cli(name, *arguments)
        assert code == 0, errors

    return run


@pytest.mark.parametrize("page", filter(blocks, PAGES), ids=lambda page: page.name)
def test_a_page_from_top_to_bottom(page, command, capfd, monkeypatch):
    """A block with a title is a file. An `sh` block needs a cluster, the network or hours."""
    Path("examples").symlink_to(ROOT / "examples")
    monkeypatch.syspath_prepend(Path.cwd())
    for language, title, text in blocks(page):
        if title:
            Path(title).write_text(text)
        elif language == "python":
            capfd.readouterr()
            exec(compile(text, str(page), "exec"), {"__name__": "manual"})
            assert any(capfd.readouterr())
        elif language == "console":
            for line in text.splitlines():
                command(*shlex.split(line, comments=True))
        elif language == "sh":
            for line in re.findall(r"\bpaceline ([^'#\n]*)", text):
                application(with_settings=True).parse_args(line, exit_on_error=False)
        else:
            assert language == "text"


def test_a_notebook_with_its_own_class_and_an_interrupt():
    (source,) = (text for _, title, text in blocks(ROOT / "docs/own-environment.md") if title)
    cells = [
        source,
        "import os, signal\nfrom paceline import PPO\n"
        "agent = PPO(Rover, n_envs=2, n_steps=256, workers=2, max_episode_steps=50)",
        "def interrupt(*_):\n    os.kill(os.getpid(), signal.SIGINT)\n"
        "agent.learn('1M', out='run', callback=interrupt)",
        "agent.learn(2048, out='run', resume=True)",
        "agent.export('rover.onnx')\nagent.evaluate(2).episodes",
    ]
    notebook = nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, cells)))
    nbclient.NotebookClient(
        notebook, timeout=300, allow_error_names=["KeyboardInterrupt"]
    ).execute()
    interrupted, resumed, evaluated = (cell.outputs[-1] for cell in notebook.cells[2:])
    assert interrupted.ename == "KeyboardInterrupt"
    assert all(each in resumed.data["text/html"] for each in ("2,048 steps", "<table>", "worker 1"))
    assert evaluated.data["text/plain"] == "2"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links(page):
    for file, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", page.read_text()):
        text = (page.parent / (file or page.name)).read_text(errors="replace")
        headings = re.findall(r"^#+ (.*)", text, re.MULTILINE)
        assert not anchor or anchor in [
            each.lower().replace(" ", "-").replace("`", "") for each in headings
        ]


def test_the_settings_page_is_current():
    generator = runpy.run_path(str(ROOT / "docs/update_settings.py"))
    assert generator["page"]() == generator["PAGE"].read_text(), "Run `make docs`."


def test_the_update_time_example_measures_every_variant_and_plots(spawn):
    output, errors = spawn(ROOT / "examples/update_time.py").communicate(timeout=600)
    assert len(re.findall(r"[\d.]+ ms", output)) == 12, errors
    assert "update number" in Path("update_time.html").read_text()


def test_the_update_time_example_fails_if_nothing_is_learned():
    example = runpy.run_path(str(ROOT / "examples/update_time.py"))
    with pytest.raises(SystemExit, match="frozen did not learn"):
        example["update_times_ms"]("frozen", {"learning_rate": 0})


@pytest.mark.parametrize(("name", "floor"), [("solve_cartpole", 475), ("own_environment", 0.8)])
def test_examples(spawn, name, floor):
    output, errors = spawn(ROOT / f"examples/{name}.py").communicate(timeout=300)
    assert "env_step" in output, errors
    assert float(re.search(r"ean return (?:of )?([\d.]+)", output)[1]) >= floor
