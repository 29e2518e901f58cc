"""`paceline watch`: what it serves, and to whom."""

import asyncio
import http.client
import os
import shutil
import signal
import socket
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from urllib.parse import urlsplit

import numpy as np
import psutil
import pytest
from browser import viewer
from toys import quick, train, wait_until

from paceline import Stream, profile, watch

SAMPLES = Path(__file__).parents[1] / "samples/v1"


def get(server, path, method="GET", **headers):
    connection = http.client.HTTPConnection(urlsplit(server.address).netloc, timeout=60)
    connection.request(method, path, headers={k.replace("_", "-"): v for k, v in headers.items()})
    with connection.getresponse() as response:
        response.text = response.read().decode()
    connection.close()
    return response


def listed(ask, here, count):
    """Wait until the server lists `count` entries in the test's folder, and return them by name."""

    def entries():
        everything = ask("entries")["result"]["entries"]
        return {
            each["key"].removeprefix(f"{here}/"): each
            for each in everything
            if each["key"].startswith(f"{here}/")
        }

    wait_until(lambda: sum(each["state"] != "unread" for each in entries().values()) >= count)
    return entries()


def test_runs_profiles_and_recordings_are_found_with_their_states(ask, here):
    train(quick(), 64, out="deep/down/run")
    with profile(out="profile"):
        pass
    shutil.copytree(SAMPLES / "run", "sample")
    Path("project").mkdir()
    Path("project/config.yaml").write_text("not: ours")
    with Stream("deep/down/run"), Stream("sim") as stream:
        stream.send({})
        wait_until(lambda: listed(ask, here, 4)["deep/down/run"]["kinds"] != ["run"])
        found = listed(ask, here, 4)
    assert {name: (each["kinds"], each["state"]) for name, each in found.items()} == {
        "deep/down/run": (["run", "recording"], "finished"),
        "profile": (["profile"], "finished"),
        "sample": (["run"], "finished"),
        "sim": (["recording"], "running"),
    }
    assert (found["sample"]["steps"], found["sim"]["frames"]) == (256, 1)


@pytest.mark.slow
def test_a_run_that_is_killed_is_listed_as_dead(ask, here, spawn):
    process = spawn("-m", "paceline", "train", "toys:Slow", "--steps", "1b", "--out", "killed")
    assert listed(ask, here, 1)["killed"]["state"] == "running"
    process.kill()
    process.wait()
    entry = listed(ask, here, 1)["killed"]
    assert (entry["kinds"], entry["state"]) == (["run"], "dead")


def test_nothing_from_outside_the_folder_is_served(ask, here, server, tmp_path):
    secret = Path(shutil.copytree(SAMPLES / "run", tmp_path / "secret"))
    with Stream(secret) as stream:
        stream.send({"secret": 1})
    Path("linked").symlink_to(secret)
    for name in ("run", "moved"):
        shutil.copytree(secret, name)
    assert set(listed(ask, here, 2)) == {"run", "moved"}
    for path in (Path("run/metrics.jsonl"), Path("run/profile.json"), *Path("run").glob("*/*.bin")):
        path.unlink()
        path.symlink_to(secret / path.relative_to("run"))
    shutil.rmtree("moved")
    Path("moved").symlink_to(secret)
    for key in (
        f"{here}/run",
        f"{here}/moved",
        f"{here}/linked",
        str(secret),
        os.path.relpath(secret, server.root),
    ):
        for route in ("curves", "details", "frame", "history", "static"):
            assert not any(
                word in str(ask(route, key=key)) for word in ("secret'", "mean_return", "env_step")
            )
    for path in ("/../routes.py", "/%2e%2e/routes.py", f"/{secret}/config.yaml"):
        assert get(server, path).status == 404


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        (
            {"Host": "localhost:1234", "Origin": "http://localhost:1234"},
            200,
        ),  # As through a tunnel.
        ({"Host": "[::1]:9"}, 200),
        ({"Host": "example.test"}, 403),
        ({"Host": "127.0.0.1.example.test"}, 403),
        ({"Origin": "http://example.test"}, 403),
        ({"Origin": "http://127.0.0.1:1"}, 403),
        ({"Origin": "null"}, 403),
        ({"Sec_Fetch_Site": "cross-site"}, 403),
    ],
)
def test_a_foreign_host_or_origin_is_refused(server, headers, status):
    assert get(server, "/api/entries", **headers).status == status
    assert get(server, "/api/stop", "POST", **headers).status == status


@pytest.mark.slow
def test_another_address_needs_the_token_and_a_remote_shell_gets_the_tunnel():
    variables = {**os.environ, "SSH_CONNECTION": "192.0.2.1 50000 192.0.2.7 2222", "LOGNAME": "me"}
    with viewer("later", "--host", "127.0.0.2", env=variables) as server:
        address = urlsplit(server.address)
        assert "later, which does not exist yet" in server.printed
        assert f"ssh -N -L {address.port}:{address.netloc} -p 2222 me@192.0.2.7" in server.printed
        for path in ("/", "/app.js", "/api/entries", "/?token=%C3%A9"):
            assert get(server, path).status == 403
        cookie = get(server, f"/?{address.query}").headers["Set-Cookie"].partition(";")[0]
        assert get(server, "/api/entries", Cookie=cookie, Host="container:80").status == 200
        assert get(server, "/api/entries", Cookie=cookie, Origin="http://a.test").status == 403


def test_bad_arguments_are_explained(cli):
    Path("file").touch()
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        for arguments, message in (
            (["--port", port], f"Port {port} is in use. Choose another"),
            (["--port", "70000"], "at most 65,535"),
            (["file"], "file is a file"),
        ):
            code, _, errors = cli("watch", *arguments)
            assert (code, message in errors) == (2, True), errors


def test_damaged_files_are_named_and_spoil_nothing_else(ask, here):
    for name in ("metrics.jsonl", "profile.json", "config.yaml"):
        Path(shutil.copytree(SAMPLES / "run", name), name).write_text("{[\n")
    with Stream("sim") as stream:
        stream.send({"n": 1})
        stream.send({(1, 2): [{(3,): np.nan}], "n": 2})
    (segment,) = Path("sim/frames").glob("*.bin")
    segment.write_bytes(segment.read_bytes().replace(b"\xa1n\x01", b"\xc1n\x01"))
    found = listed(ask, here, 4)
    assert "metrics.jsonl is cut off, damaged" in found["metrics.jsonl"]["cause"]
    assert "not valid YAML" in found["config.yaml"]["cause"]
    assert "damaged" in ask("details", key=f"{here}/profile.json")["error"]
    assert "damaged" in ask("frame", key=f"{here}/sim", number=0)["error"]
    state = ask("frame", key=f"{here}/sim")["result"]["state"]
    assert state == {"(1, 2)": [{"(3,)": None}], "n": 2}
    assert "number='x' is not valid" in ask("frame", key=f"{here}/sim", number="x")["error"]


def player_of(server):
    """Return the viewer's one Play process, and the temporary folder that it streams into."""
    children = psutil.Process(server.pid).children()
    (player,) = [child for child in children if os.getsid(child.pid) == child.pid]
    (stderr,) = [file.path for file in player.open_files() if file.fd == 2]
    return player, Path(stderr).parent


@pytest.mark.alone  # Play has a low priority, so beside another test it hardly runs.
@pytest.mark.slow
def test_play_follows_the_newest_policy_at_low_priority(ask, here, server):
    def policy():
        return ask("frame", key=key, play=1).get("result", {}).get("state", {}).get("policy")

    agent, key = quick("toys:Painter"), f"{here}/run"
    train(agent, 32, out="run")
    listed(ask, here, 1)
    assert ask("play", "POST", key=key) == {"result": None}
    wait_until(lambda: policy() == "after 32 steps")
    player, folder = player_of(server)
    assert player.nice() >= min(19, os.nice(0) + 10)
    train(agent, 32, out="run")
    wait_until(lambda: policy() == "after 64 steps")
    ask("stop", "POST", key=key)
    assert (player.is_running(), folder.exists()) == (False, False)


@pytest.mark.alone
@pytest.mark.slow
@pytest.mark.extras
def test_play_shows_many_agents_with_a_return_for_each(ask, here):
    def shown():
        return ask("frame", key=key, play=1).get("result", {}).get("state", {})

    team, key = quick("games:Signals"), f"{here}/run"
    train(team, 64, out="run")
    listed(ask, here, 1)
    assert "policy/listener/value_loss" in ask("curves", key=key)["result"]
    assert ask("play", "POST", key=key) == {"result": None}
    wait_until(lambda: shown().get("policy") == "after 64 steps")
    assert set(shown()["return"]) == {"speaker_0", "listener_0"}
    train(team, 64, out="run")
    wait_until(lambda: shown().get("policy") == "after 128 steps")
    ask("stop", "POST", key=key)


@pytest.mark.alone
@pytest.mark.slow
def test_play_ends_when_the_viewer_is_killed():
    train(quick(), 32, out="run")
    with viewer(".") as server:
        get(server, "/api/play?key=run", "POST")
        wait_until(lambda: "$image" in get(server, "/api/frame?key=run&play=1").text)
        player, folder = player_of(server)
        server.send_signal(signal.SIGKILL)
    wait_until(lambda: not folder.exists(), 20)
    wait_until(lambda: not player.is_running() or player.status() == psutil.STATUS_ZOMBIE, 20)


def test_in_a_notebook_watch_names_the_command_to_run():
    async def cell():
        watch("runs", port=0)

    with ThreadPoolExecutor() as pool, pytest.raises(ValueError, match="terminal: paceline watch"):
        pool.submit(asyncio.run, cell()).result()
