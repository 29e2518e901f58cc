"""What watching costs a simulation, by the wall clock, and how quickly the page answers."""

import contextlib
import json
import queue
import shutil
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path

import numpy as np
import psutil

from benchmarks.harness import ROOT, Program, spread, verdict
from tests.browser import chromium, viewer

ROAD = {"lines": [[(0, y), (1000, y)] for y in range(0, 20, 4)]}
# The vehicles, the frames, and the floor and the goal in ms.
FRAMES = [(50, 20_000, 0.3, 0.05), (500, 3_000, 1, 0.3)]


def simulate(vehicles, frames, send):
    """Every value is a NumPy scalar, as it is when read from a simulator's arrays."""
    rng = np.random.default_rng(0)
    x, y = rng.uniform(0, 1000, vehicles), rng.integers(4, size=vehicles) * 4.0 + 2
    speed, heading = rng.uniform(20, 30, vehicles), np.zeros(vehicles)
    for _ in range(frames):
        speed += rng.normal(0, 0.01, vehicles)
        x = (x + speed / 30) % 1000
        cars = [
            {"id": n, "x": x[n], "y": y[n], "heading": heading[n], "speed": speed[n]}
            for n in range(vehicles)
        ]
        send({"cars": cars, "mean_speed": speed.mean()})


@contextlib.contextmanager
def envision(folder):
    """The design that SMARTS' viewer began with: a queue, and a thread that encodes JSON."""
    states = queue.Queue()

    def write():
        with Path(folder, "frames.jsonl").open("w") as file:
            file.writelines(json.dumps(state) + "\n" for state in iter(states.get, None))

    (thread := threading.Thread(target=write)).start()
    yield states.put
    states.put(None)
    thread.join()


def simulation(design, folder, vehicles, frames):
    from paceline import Stream

    start = time.perf_counter()
    if design == "Stream":
        with Stream(folder) as stream:
            stream.send_static(ROAD)
            simulate(vehicles, frames, stream.send)
    elif design == "thread":
        with envision(folder) as send:
            simulate(vehicles, frames, send)
    else:
        simulate(vehicles, frames, lambda _: None)
    return {"seconds": time.perf_counter() - start}


def training(out):
    from paceline import PPO

    result = PPO("CartPole-v1", seed=1).learn(400_000, out=out, progress=False)
    return {"rate": result.profile.steps_per_s}


def paced(folder):
    from paceline import Stream

    with Stream(folder) as stream:
        for _ in range(300):
            time.sleep(0.037)
            simulate(50, 1, lambda state: stream.send({**state, "sent": str(time.time())}))


@contextlib.contextmanager
def watched(browser, server, key):
    with contextlib.closing(browser.new_page(viewport={"width": 1400, "height": 900})) as page:
        page.goto(f"{server.address}#show={key}")
        yield page


def frame_costs(browser, server, root, rounds):
    for vehicles, frames, floor, goal in FRAMES:
        seconds = {"none": [], "Stream": [], "thread": []}
        for number in range(rounds):
            for design in list(seconds)[:: -1 if number % 2 else 1]:
                (folder := root / "sim").mkdir()
                work = {"folder": str(folder), "vehicles": vehicles, "frames": frames}
                with watched(browser, server, "sim") as page:
                    done = Program(simulation, {"design": design, **work}).run()
                    assert design != "Stream" or page.locator(".position").inner_text()
                seconds[design].append(done["seconds"])
                shutil.rmtree(folder)
        bare = 1000 * statistics.median(seconds["none"]) / frames
        print(f"\nA frame of {vehicles} vehicles, which takes {bare:.3f} ms to simulate")
        added = {
            design: 1000 * (np.array(seconds[design]) - seconds["none"]) / frames
            for design in ("thread", "Stream")
        }
        print(f"  a queue and a thread that encodes JSON: {spread(added['thread'], '{:.3f}')} ms")
        text = f"  Stream: {spread(added['Stream'], '{:.3f}')} ms, floor {floor}, goal {goal}"
        yield verdict(text, statistics.median(added["Stream"]) <= floor)


def watched_training(browser, server, root, rounds):
    rates = {False: [], True: []}
    for number in range(3 * rounds):
        for is_watched in (False, True)[:: -1 if number % 2 else 1]:
            with (
                watched(browser, server, "run") if is_watched else contextlib.nullcontext() as page
            ):
                rates[is_watched].append(
                    Program(training, {"out": str(root / "run")}).run()["rate"]
                )
                assert not is_watched or page.locator(".chart").count()
            shutil.rmtree(root / "run")
    slower = [100 * (alone / seen - 1) for alone, seen in zip(*rates.values(), strict=True)]
    text = (
        f"\nTraining CartPole while watched: {spread(slower, '{:.1f}%')} slower, floor 3%, goal 1%"
    )
    yield verdict(text, statistics.median(slower) <= 3)


def latency(browser, server, root, _rounds):
    script = f"from benchmarks.watching import paced; paced({str(root / 'paced')!r})"
    with subprocess.Popen([sys.executable, "-c", script], cwd=ROOT) as writer:  # noqa: SIM117
        with watched(browser, server, "paced") as page:
            page.wait_for_selector(".words dd")
            page.evaluate("""() => {
                const words = document.querySelector(".words");
                window.delays = [];
                new MutationObserver(() => {
                    const sent = 1000 * Number(words.lastChild.textContent);
                    requestAnimationFrame(() => delays.push(Date.now() - sent));
                }).observe(words, {childList: true});
            }""")
            writer.wait()
            delays = page.evaluate("delays")
    text = f"\nFrom send to the page's paint, {len(delays)} frames: {spread(delays, '{:.0f}')} ms"
    yield verdict(f"{text}, limit 200", max(delays) <= 200)


def seeking(browser, server, root, _rounds):
    from paceline import Stream

    with Stream(root / "long") as stream:
        simulate(10, 1_000_000, stream.send)
    size = sum(each.stat().st_size for each in (root / "long/frames").iterdir())
    with watched(browser, server, "long") as page:
        seconds = []
        for number in np.random.default_rng(0).integers(1_000_000, size=20).tolist():
            page.wait_for_selector(".scrubber")
            start = time.perf_counter()
            page.locator(".scrubber").fill(str(number))
            shown = f"document.querySelector('.position').textContent.startsWith('{number:,} ')"
            page.wait_for_function(f"() => {shown}")
            seconds.append(time.perf_counter() - start)
    memory = psutil.Process(server.pid).memory_info().rss
    print(f"\nA million frames take {size / 1e6:.0f} MB, and the server {memory / 1e6:.0f} MB")
    yield verdict(f"  a seek: {spread(seconds, '{:.2f}')} s, limit 0.5", max(seconds) <= 0.5)


def opening(browser, server, root, rounds):
    from paceline import PPO

    PPO("CartPole-v1", n_steps=64, seed=1).learn(64_000, out=root / "short", progress=False)
    rows = [json.loads(line) for line in (root / "short/metrics.jsonl").read_text().splitlines()]
    lines = [
        json.dumps({**rows[n % len(rows)], "steps": 64 * (n + 1), "wall_s": n / 100}) + "\n"
        for n in range(100_000)
    ]
    seconds = []
    for number in range(rounds):
        folder = shutil.copytree(root / "short", root / f"rows-{number}")
        (folder / "metrics.jsonl").write_text("".join(lines))
        time.sleep(1)
        start = time.perf_counter()
        with watched(browser, server, folder.name) as page:
            page.wait_for_selector("[aria-label='mean_return: 1 line, up to 6.4M']")
            page.evaluate("new Promise(requestAnimationFrame)")
            seconds.append(time.perf_counter() - start)
    text = f"\nFrom a new tab to the curves of 100,000 rows: {spread(seconds, '{:.2f}')} s, limit 2"
    yield verdict(text, statistics.median(seconds) <= 2)


def many_runs(browser, _server, root, rounds):
    """A sweep, in which every run has a learning rate of its own. Each round has a new viewer."""
    from paceline import PPO

    with tempfile.TemporaryDirectory(dir=root, prefix=".") as sweep:
        first = Path(sweep, "run-0")
        PPO("CartPole-v1", learning_rate=0.5, seed=1).learn(20_480, out=first, progress=False)
        config = (first / "config.yaml").read_text()
        for number in range(1, 2000):
            folder = shutil.copytree(first, Path(sweep, f"run-{number}"))
            own = config.replace("learning_rate: 0.5", f"learning_rate: 0.{number}1")
            (folder / "config.yaml").write_text(own)
        usable_s = []
        read_s = []
        for _ in range(rounds):
            with viewer(sweep) as server, browser.new_page() as page:
                start = time.perf_counter()
                page.goto(server.address)
                page.wait_for_selector("[aria-label^='mean_return: 1 line']")
                usable_s.append(time.perf_counter() - start)
                page.wait_for_function("() => !root.textContent.includes('reading')")
                read_s.append(time.perf_counter() - start)
    print(f"\n2,000 runs have all been read after {spread(read_s, '{:.2f}')} s")
    text = f"  the list and the newest one's curves: {spread(usable_s, '{:.2f}')} s, limit 2"
    yield verdict(text, statistics.median(usable_s) <= 2)


def run(only, rounds):
    for row in (frame_costs, watched_training, latency, seeking, opening, many_runs):
        if only in row.__name__:
            with (
                tempfile.TemporaryDirectory() as root,
                viewer(root) as server,
                chromium() as browser,
            ):
                yield from row(browser, server, Path(root), rounds)
