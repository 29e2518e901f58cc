"""A wheel and a git URL each give a working paceline, with no extras and outside the checkout.

These download packages, so `make test-installs` runs them and `make test` does not.
"""

import json
import os
import shutil
import subprocess
import sys
import urllib.request
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
LOOP = """
import gymnasium as gym
env = gym.make("CartPole-v1")
env.reset(seed=0)
env.action_space.seed(0)
for _ in range(500):
    if any(env.step(env.action_space.sample())[2:4]):
        env.reset()
"""

pytestmark = pytest.mark.slow


def run(*command, code=0):
    variables = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    done = subprocess.run(command, capture_output=True, text=True, env=variables, timeout=900)
    assert done.returncode == code, done.stdout + done.stderr
    return done


def wheel(repository):
    run(sys.executable, "-m", "pip", "wheel", "--no-deps", "--wheel-dir=dist", repository)
    (built,) = Path("dist").glob("paceline-*-py3-none-any.whl")
    return built


def git_url(repository):
    author = ("-c", "user.name=test", "-c", "user.email=test@localhost")
    for command in (["init"], ["add", "."], [*author, "commit", "--message=test"]):
        run("git", "-C", repository, *command)
    return f"git+{repository.as_uri()}"


@pytest.fixture(params=[wheel, git_url])
def paceline(request, tmp_path):
    """The command, installed from a copy of the files that git would commit."""
    repository = tmp_path / "repository"
    listed = run("git", "-C", ROOT, "ls-files", "--cached", "--others", "--exclude-standard", "-z")
    names = [name for name in listed.stdout.split("\0") if (ROOT / name).is_file()]
    for name in names:
        (repository / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / name, repository / name)
    run(sys.executable, "-m", "venv", "clean")
    run("clean/bin/pip", "install", request.param(repository))
    shutil.rmtree(repository)  # The install must not depend on its source.
    yield tmp_path / "clean/bin/paceline"
    shutil.rmtree(tmp_path / "clean")


def test_every_command_runs(paceline):
    def result(*arguments):
        return json.loads(run(paceline, *arguments, "--json").stdout)

    trained = result("train", "CartPole-v1", "--steps=30k", "--seed=1", "--out=runs/a")
    assert trained["mean_return"] > 100
    assert result("eval", "runs/a", "--episodes=1", "--video=a.gif")["mean_return"] > 100

    Path("loop.py").write_text(LOOP)
    run(paceline, "profile", "--out=runs/loop", "loop.py")
    assert result("report", "runs/loop", "--html=loop.html")["steps"] == 500
    assert "Plotly.newPlot" in Path("loop.html").read_text()

    scores = result("bench", "classic", "--steps=2048", "--seeds=1")
    assert len(scores["envs"]) == 3
    assert scores["failed"] == []
    assert scores["envs"]["CartPole-v1"]["published"] > 400

    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with subprocess.Popen(
        [paceline, "watch", "runs", "--port=0"], stdout=subprocess.PIPE
    ) as server:
        try:
            address = server.stdout.readline().split()[-1].decode()
            assert b"app.js" in opener.open(address).read()
            assert opener.open(f"{address}app.js").status == 200
            entries = json.load(opener.open(f"{address}api/entries"))["result"]["entries"]
        finally:
            server.terminate()
    assert {"a", "loop", "classic"} <= {each["key"] for each in entries}

    for extra, arguments in {
        "onnx": ("export", "runs/a", "a.onnx"),
        "torch": ("train", "CartPole-v1", "--lstm-hidden-size=8"),
        "atari": ("train", "ALE/Pong-v5"),
    }.items():
        (line,) = run(paceline, *arguments, code=2).stderr.splitlines()
        assert f"'{extra}' extra" in line
