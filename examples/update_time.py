"""ML-Agents' PPO speed test: how long does one minibatch update take, and what slows it?

Its developers sped up their PyTorch trainer with one thread, float32, and no stepping during the
update. This undoes each change in turn, on an idle machine and beside a busy process.

    python examples/update_time.py [PLOT.html]    # needs the torch extra
"""

import contextlib
import os
import statistics
import subprocess
import sys
import textwrap
from pathlib import Path

from gymnasium.wrappers import RecordEpisodeStatistics
from plotly.colors import qualitative
from plotly.subplots import make_subplots

from paceline import PPO, make

CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
TUNED = {"learner": "torch", "threads": 1, "dtype": "float32", "overlap": False}
VARIANTS = {
    "torch: 1 thread, float32, no overlap": TUNED,
    f"torch: a thread per core ({CORES})": {**TUNED, "threads": CORES},
    "torch: float64": {**TUNED, "dtype": "float64"},
    "torch: overlap": {**TUNED, "overlap": True},
    "torch: all changes undone": {**TUNED, "threads": CORES, "dtype": "float64", "overlap": True},
    "fused": {"learner": "fused"},
}


def make_env():
    return RecordEpisodeStatistics(make("paceline/Goal1D-v0"), buffer_length=5)


def update_times_ms(name, settings):
    """Train, and return each minibatch's time. Exits if the task was not learned."""
    with PPO(make_env, config=Path(__file__).with_name("goal1d.yaml"), seed=1, **settings) as agent:
        result = agent.learn(progress=False)
        (last_five,) = agent.env_method("get_wrapper_attr", "return_queue")
    if len(last_five) < 5 or min(last_five) <= 0.9:
        sys.exit(f"{name} did not learn: its last returns were {list(last_five)}.")
    # The last rollout is cut short, so some of its minibatches are smaller. Leave it out.
    n_steps, size, epochs = (agent.settings[key] for key in ("n_steps", "batch_size", "n_epochs"))
    count = (result.steps // n_steps) * (n_steps // size) * epochs
    return [1000 * seconds for seconds in result.profile.minibatches.means_s[:count]]


@contextlib.contextmanager
def busy_process():
    spin = f"import os\nwhile os.getppid() == {os.getpid()}: pass"
    with subprocess.Popen([sys.executable, "-c", spin]) as process:
        try:
            yield
        finally:
            process.kill()


def plot(times, path):
    titles = ["<br>".join(textwrap.wrap(name, 20)) for name in VARIANTS]
    figure = make_subplots(cols=len(VARIANTS), shared_yaxes=True, subplot_titles=titles)
    for (load, runs), color in zip(times.items(), qualitative.D3, strict=False):
        look = {"mode": "markers", "marker": {"color": color, "size": 4, "opacity": 0.7}}
        for column, ms in enumerate(runs.values(), 1):
            legend = {"name": load, "legendgroup": load, "showlegend": column == 1}
            figure.add_scatter(y=ms, x0=1, row=1, col=column, **look, **legend)
    figure.update_annotations(font_size=13)
    figure.update_xaxes(title="update number")
    figure.update_yaxes(type="log", dtick="D2", tickformat="~g")
    figure.update_layout(
        title="Time of each minibatch update on paceline/Goal1D-v0",
        yaxis_title="milliseconds",
        legend={"orientation": "h", "y": -0.15, "itemsizing": "constant"},
        template="plotly_white",
    )
    figure.write_html(path)


def main(path="update_time.html"):
    update_times_ms("The warm-up", TUNED)  # PyTorch's first update loads much of it.
    times = {}
    for load, scene in (("idle", contextlib.nullcontext), ("beside a busy process", busy_process)):
        with scene():
            times[load] = {name: update_times_ms(name, each) for name, each in VARIANTS.items()}
    print(f"{'Mean update time':<38}", *(f"{load:>22}" for load in times))
    for name in VARIANTS:
        means = (statistics.fmean(runs[name]) for runs in times.values())
        print(f"{name:<38}", *(f"{mean:>19.3f} ms" for mean in means))
    plot(times, path)
    print(f"Every run learned the task. The plot is in {path}.")


if __name__ == "__main__":
    main(*sys.argv[1:])
