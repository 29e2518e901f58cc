"""`eval --video`, and the environments that draw for it."""

import sys
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from PIL import Image, ImageSequence
from toys import Counter, Painter, quick, train

from paceline import make
from paceline.base.errors import InputError


def read_video(path):
    """Return the frames, and their number per second."""
    if path.endswith(".gif"):
        with Image.open(path) as gif:
            frames = [np.array(each.convert("RGB")) for each in ImageSequence.Iterator(gif)]
            return frames, 1000 / gif.info["duration"]
    import imageio_ffmpeg

    header, *frames = imageio_ffmpeg.read_frames(path)
    shape = (*header["size"][::-1], 3)
    return [np.frombuffer(each, np.uint8).reshape(shape) for each in frames], header["fps"]


@pytest.mark.parametrize(
    "name", [pytest.param("new/clip.mp4", marks=[pytest.mark.slow, pytest.mark.extras]), "clip.gif"]
)
def test_a_video_has_each_step_of_each_episode_in_order(cli, name):
    train(quick("toys:Painter"), 32, out="run")
    code, output, errors = cli("eval", "run", "--video", name, "--episodes", 2)
    assert code == 0
    assert "over 2 episodes" in output
    assert errors == f"Wrote {name}\n"
    frames, fps = read_video(name)
    assert [each[5, 5, 0] for each in frames] == pytest.approx([*range(0, 201, 40)] * 2, abs=6)
    assert [each[25, 25, 2] for each in frames] == pytest.approx([255] * 12, abs=6)
    assert fps == 10


@pytest.mark.slow
@pytest.mark.extras
@pytest.mark.parametrize(
    ("env", "settings", "shape", "fps"),
    [
        (lambda: gym.make("CartPole-v1"), {}, (400, 600, 3), 25),
        ("HalfCheetah-v5", {"max_episode_steps": 2}, (480, 480, 3), 20),
        ("dm_control/cartpole-swingup", {"max_episode_steps": 8}, (360, 480, 3), 25),
        ("ALE/Pong-v5", {"max_episode_steps": 200, "n_envs": 1}, (210, 160, 3), 15),
    ],
    ids=["function", "MuJoCo", "dm_control", "Atari"],
)
def test_each_kind_of_environment_is_recorded_and_scores_the_same_as_without_a_video(
    env, settings, shape, fps
):
    agent = quick(env, **settings)
    assert agent.evaluate(1, video="clip.mp4") == agent.evaluate(1)
    frames, found_fps = read_video("clip.mp4")
    assert frames[0].shape == shape
    assert found_fps == fps
    assert frames[0].std() > 5
    assert (frames[0] != frames[-1]).any()


@pytest.mark.slow
@pytest.mark.extras
def test_an_atari_games_picture_is_the_screen_that_the_policy_sees():
    options = {"sticky_actions": 0.25, "img_height": 210, "img_width": 160, "maxpool": False}
    env = make("ALE/Breakout-v5", render_mode="rgb_array", **options)
    rng = np.random.default_rng(0)
    games = 0
    env.reset(seed=0)
    while games < 2:
        observation, _, is_over, _, _ = env.step(rng.integers(4))
        grey = env.render() @ [0.2989, 0.587, 0.114]
        assert np.abs(grey - observation[-1]).max() <= 2
        if is_over:
            games += 1
            env.reset()
    assert (env.render()[..., 0] != env.render()[..., 2]).any()


class Blank(Painter):
    def render(self):
        return None


@pytest.mark.parametrize(
    ("env", "name", "message"),
    [
        (Counter, "clip.gif", "Counter cannot render: its render_mode is None. It must take"),
        (Blank, "clip.gif", r"Blank cannot render: render\(\) returned None"),
        (lambda: gym.make_vec("CartPole-v1", 2), "clip.gif", "is a vector environment"),
        (Painter, "clip.avi", r"ending in \.mp4 or \.gif"),
    ],
)
def test_what_cannot_be_recorded_is_refused_and_the_file_stays_as_it_was(env, name, message):
    Path(name).write_text("old")
    with pytest.raises(ValueError, match=message):
        quick(env).evaluate(1, video=name)
    assert [(path.name, path.read_text()) for path in Path().iterdir()] == [(name, "old")]


def test_mp4_names_its_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "imageio_ffmpeg", None)
    with pytest.raises(ValueError, match=r"pip install 'paceline\[video\]'"):
        quick(Painter).evaluate(1, video="clip.mp4")


class TextOnly(Counter):
    metadata = {"render_modes": ["ansi"]}  # noqa: RUF012

    def __init__(self, render_mode=None):
        super().__init__()
        assert render_mode is None or render_mode in self.metadata["render_modes"]
        self.render_mode = render_mode


class AssertsWhenRendering(TextOnly):
    def __init__(self, render_mode=None):
        super().__init__()
        self.render_mode = render_mode

    def render(self):
        assert self.render_mode == "ansi"


@pytest.mark.parametrize("env", [TextOnly, AssertsWhenRendering])
def test_an_environment_that_asserts_its_text_mode_cannot_render(env):
    with pytest.raises(InputError, match=r"cannot render: its render modes are \['ansi'\]"):
        quick(env).evaluate(1, video="clip.gif")
