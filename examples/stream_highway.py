"""Stream highway-env, with its lanes and 50 vehicles. Needs `pip install highway-env`.

python examples/stream_highway.py [FRAMES]
paceline watch runs
"""

import sys

import gymnasium as gym
import highway_env  # noqa: F401  (It registers its environments.)
import numpy as np
from highway_env.road.lane import LineType

from paceline import Stream

FPS, IDLE = 15, 1


def edge(lane, side):
    """highway-env's y points down, and the viewer's up."""
    along = np.linspace(0, lane.length, 200)
    return np.array([lane.position(s, side * lane.width_at(s) / 2) for s in along]) * (1, -1)


def road_map(road):
    lines, polygons = [], []
    for lane in road.network.lanes_list():
        left, right = edge(lane, -1), edge(lane, 1)
        polygons.append(np.concatenate([left, right[::-1]]))
        for points, kind in zip((left, right), lane.line_types, strict=True):
            if kind != LineType.NONE:
                lines.append({"points": points, "dashed": kind == LineType.STRIPED})
    return {"lines": lines, "polygons": polygons, "view": {"follow": 0, "width": 140}}


def vehicle(number, car):
    colour = "#ef4444" if car.crashed else "#3b82f6" if number else "#10b981"
    x, y = car.position
    pose = {"x": x, "y": -y, "heading": -car.heading, "length": car.LENGTH, "width": car.WIDTH}
    label = "" if number else "ego"
    return {"id": number, **pose, "speed": car.speed, "color": colour, "label": label}


def main(frames):
    config = {"vehicles_count": 49, "vehicles_density": 1.5, "policy_frequency": FPS}
    env, rng = gym.make("highway-v0", config=config), np.random.default_rng(0)
    is_over = True
    with Stream("runs/highway", fps=FPS) as stream:
        for frame in range(frames):
            if is_over:
                env.reset(seed=frame)
                stream.mark_episode()
                stream.send_static(road_map(env.unwrapped.road))  # Stored only if it has changed.
            action = rng.integers(env.action_space.n) if frame % FPS == 0 else IDLE
            _, reward, terminated, truncated, info = env.step(action)
            is_over = terminated or truncated
            cars = [vehicle(*each) for each in enumerate(env.unwrapped.road.vehicles)]
            stream.send({"vehicles": cars, "speed": info["speed"], "reward": reward})


if __name__ == "__main__":
    print("Run `paceline watch runs` to see it.")
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 3000)
