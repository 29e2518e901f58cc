"""Rendering without a display. MuJoCo picks its renderer on import, so each test starts Python."""

import pytest

pytestmark = pytest.mark.slow

RENDER_AND_CLOSE = """
import paceline

env = paceline.make({name!r}, render_mode="rgb_array")
env.reset(seed=0)
print(env.render().std() > 5)
env.close()
"""
LEAVE_OPEN_UNTIL_EXIT = """
import atexit

env = paceline.make("dm_control/cartpole-swingup", pixels=True)
env.reset(seed=0)
atexit.register(env.close)
"""


@pytest.fixture
def no_display(monkeypatch):
    for variable in ("DISPLAY", "WAYLAND_DISPLAY", "MUJOCO_GL", "PYOPENGL_PLATFORM"):
        monkeypatch.delenv(variable, raising=False)


@pytest.mark.usefixtures("no_display")
def test_gymnasiums_mujoco_gets_a_renderer(spawn):
    output, errors = spawn("-c", RENDER_AND_CLOSE.format(name="Hopper-v5")).communicate()
    assert output == "True\n", errors


@pytest.mark.usefixtures("no_display")
def test_dm_control_gets_a_renderer_and_exits_quietly_with_a_task_left_open(spawn):
    script = RENDER_AND_CLOSE.format(name="dm_control/cheetah-run") + LEAVE_OPEN_UNTIL_EXIT
    process = spawn("-c", script)
    output, errors = process.communicate()
    assert output == "True\n", errors
    assert "Traceback" not in errors
    assert process.returncode == 0


def test_pixels_without_a_renderer_say_what_to_install(spawn):
    arguments = ("-m", "paceline", "train", "dm_control/cheetah-run", "--env-kwargs", "pixels=true")
    process = spawn(*arguments, variables={"MUJOCO_GL": "off"})
    assert "libosmesa6" in process.communicate()[1]
    assert process.returncode == 2
