"""The code and the commands in the README and docs/ run, and their links lead somewhere.

A block with a title is a file that later blocks use. `python` and `console` blocks are run. An
`sh` block needs a cluster, the network or hours, so its `paceline` commands are only parsed.

The blocks run with less training, and fewer repeats, than the manual asks for. Every number of
steps shrinks by the same factor, so a run that is resumed still gets a larger total.
"""

import json
import math
import os
import re
import runpy
import shlex
import sys
import urllib.request
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import pytest
from browser import viewer

from paceline import PPO
from paceline.cli.commands import application
from paceline.settings.values import count, parse

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
BLOCK = re.compile(r'^```(\w+)(?: title="(.*?)")?\n(.*?)^```', re.DOTALL | re.MULTILINE)
STEPS_DIVISOR = 8
FLAGS_IN_STEPS = ("--steps", "--eval-every", "--save-every")


class Block(NamedTuple):
    language: str
    title: str
    text: str


def blocks(page):
    return [Block(*groups) for groups in BLOCK.findall(page.read_text("utf-8"))]


def has_code_to_run(page):
    return any(block.language in ("python", "console") for block in blocks(page))


def fewer_steps(steps):
    return math.ceil(parse("steps", count(), steps) / STEPS_DIVISOR)


def with_less_work(words):
    """Return a command with fewer steps, the shortest possible race, and by default one seed."""
    changed = words[:1]
    for flag, word in pairwise(words):
        if flag in FLAGS_IN_STEPS:
            changed.append(str(fewer_steps(word)))
        elif flag == "--rounds":
            changed.append(str(min(int(word), 2)))
        else:
            changed.append(word)
    if words[1] == "bench" and not {"--seeds", "--dry-run"} & set(words):
        changed += ["--seeds", "1"]
    return changed


@pytest.fixture
def run_command(cli, spawn, monkeypatch):
    # The commands that `paceline race` runs must find this environment's programs.
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")

    def run(line):
        program, name, *arguments = with_less_work(shlex.split(line, comments=True))
        assert program == "paceline"
        if name == "watch":
            opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
            with viewer(*arguments) as server:
                assert "result" in json.load(opener.open(f"{server.address}api/entries"))
        elif name == "profile":  # This command replaces its process, so it needs one of its own.
            process = spawn("-m", program, name, *arguments)
            _, errors = process.communicate(timeout=300)
            assert process.returncode == 0, errors
        else:
            code, _, errors = cli(name, *arguments)
            assert code == 0, errors

    return run


@pytest.fixture
def run_python(capfd, monkeypatch):
    learn = PPO.learn

    def learn_with_fewer_steps(agent, steps, **options):
        return learn(agent, fewer_steps(steps), **options)

    def run(source, page):
        capfd.readouterr()
        with monkeypatch.context() as patch:
            patch.setattr(PPO, "learn", learn_with_fewer_steps)
            exec(compile(source, str(page), "exec"), {"__name__": "manual"})
        assert any(capfd.readouterr()), "The block printed nothing."

    return run


@pytest.mark.slow
@pytest.mark.parametrize("page", list(filter(has_code_to_run, PAGES)), ids=lambda page: page.name)
def test_a_page_runs_from_top_to_bottom(page, run_command, run_python, monkeypatch):
    Path("examples").symlink_to(ROOT / "examples")
    monkeypatch.syspath_prepend(Path.cwd())
    for language, title, text in blocks(page):
        if title:
            Path(title).write_text(text)
        elif language == "python":
            run_python(text, page)
        elif language == "console":
            for line in text.replace("\\\n", " ").splitlines():
                run_command(line)


def test_every_block_is_of_a_kind_that_is_checked():
    languages = {block.language for page in PAGES for block in blocks(page) if not block.title}
    assert languages <= {"python", "console", "sh", "text"}


def test_the_commands_in_sh_blocks_are_accepted():
    app = application()
    scripts = [block.text for page in PAGES for block in blocks(page) if block.language == "sh"]
    commands = re.findall(r"\bpaceline ([^'#\n]*)", "".join(scripts))
    assert commands
    for command in commands:
        app.parse_args(command, exit_on_error=False)


@pytest.mark.slow
def test_a_notebook_with_its_own_class_and_an_interrupt():
    import nbclient
    import nbformat

    source = blocks(ROOT / "docs/own-environment.md")[0].text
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
def test_links_lead_to_a_file_and_a_heading(page):
    for file, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", page.read_text()):
        text = (page.parent / (file or page.name)).read_text(errors="replace")
        if anchor:
            headings = re.findall(r"^#+ (.*)", text, re.MULTILINE)
            # A heading's anchor has hyphens for its spaces, and no other punctuation.
            anchors = [re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings]
            assert anchor in anchors


def test_the_settings_page_is_current():
    generator = runpy.run_path(str(ROOT / "docs/update_settings.py"))
    assert generator["page"]() == generator["PAGE"].read_text(), "Run `make docs`."


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_prose_keeps_to_the_width_of_the_code(page):
    prose = BLOCK.sub("", page.read_text("utf-8")).splitlines()
    unbreakable = ("|", "![")
    assert [line for line in prose if len(line) > 100 and not line.startswith(unbreakable)] == []
