"""The manual's code and commands run, its links lead somewhere, and the examples work."""

import re
import runpy
import shlex
from pathlib import Path

import pytest

from paceline.bench import bench
from paceline.settings.config import parse_config

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


def with_blocks(language):
    return pytest.mark.parametrize(
        "page", [page for page in PAGES if blocks(page, language)], ids=lambda page: page.name
    )


@with_blocks("python")
def test_code(page, capfd):
    for code in blocks(page, "python"):
        exec(compile(code, str(page), "exec"), {"__name__": "manual"})
        assert any(capfd.readouterr())


@with_blocks("console")
def test_commands(page, cli):
    for line in "".join(blocks(page, "console")).splitlines():
        code, _, errors = cli(*shlex.split(line)[1:])
        assert code == 0, errors


@with_blocks("yaml")
def test_files(page):
    assert all(parse_config(text, page).settings for text in blocks(page, "yaml"))


def test_the_suite_file():
    (text,) = blocks(ROOT / "docs/benchmarks.md", 'yaml title="suite"')
    Path("mine.yaml").write_text(text)
    assert len(bench("mine.yaml", dry_run=True).to_dict()["runs"]) == 20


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
