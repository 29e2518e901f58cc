"""The stand-in's games. Each `tick` is a step of physics, in which agents may end or ask to decide.

A game tells its `academy` of those events, and gets its actions through `act`.
"""

import io
import math
import os
from typing import NamedTuple


class Brain(NamedTuple):
    name: str
    n_continuous: int = 0
    branches: tuple = ()


def vector(name, values):
    return {"name": name, "shape": [len(values)], "floats": {"data": values}, "properties": [1]}


class Platform:
    """A ball on a platform, which the agent tilts. It has the sizes and the rewards of 3DBall."""

    brain = Brain("3DBall?team=0", n_continuous=2)

    def __init__(self, number, academy):
        self.id = number
        self.academy = academy
        self.begin()

    def begin(self):
        uniform = self.academy.random.uniform
        self.gravity = self.academy.parameter("gravity", 9.81)
        self.half_width = 3 * self.academy.parameter("scale", 1)
        self.tilt_x, self.tilt_z = uniform(-0.17, 0.17), uniform(-0.17, 0.17)
        self.x, self.z = uniform(-1.5, 1.5), uniform(-1.5, 1.5)
        self.speed_x = self.speed_z = self.turn_x = self.turn_z = self.reward = 0.0
        self.ticks = 0

    def act(self, continuous, _discrete):
        self.turn_x, self.turn_z = continuous
        self.reward += 0.1

    def tick(self):
        """Return whether the ball has fallen."""
        self.tilt_x = min(0.5, max(-0.5, self.tilt_x + 0.035 * self.turn_x))
        self.tilt_z = min(0.5, max(-0.5, self.tilt_z + 0.035 * self.turn_z))
        self.speed_x += 0.02 * self.gravity * math.sin(self.tilt_x)
        self.speed_z += 0.02 * self.gravity * math.sin(self.tilt_z)
        self.x += 0.02 * self.speed_x
        self.z += 0.02 * self.speed_z
        self.ticks += 1
        return abs(self.x) > self.half_width or abs(self.z) > self.half_width

    def sense(self):
        height = self.x * math.sin(self.tilt_x) + self.z * math.sin(self.tilt_z)
        ball = [self.x, height, self.z, self.speed_x, 0.0, self.speed_z]
        return {"observations": [vector("VectorSensor", [self.tilt_x, self.tilt_z, *ball])]}


class Balance:
    """Twelve platforms in each area decide at every fifth tick. Balls also fall in between."""

    def __init__(self, academy, options):
        self.academy = academy
        self.max_ticks = 5 * (options.max_decisions or 1000)
        self.scouts_from = options.scouts_from
        self.platforms = [Platform(number, academy) for number in range(12 * academy.n_areas)]
        self.ticks = 0

    def tick(self):
        for platform in self.platforms if self.ticks else ():
            has_fallen = platform.tick()
            if has_fallen or platform.ticks >= self.max_ticks:
                platform.reward -= has_fallen
                self.academy.end(platform, is_time_limit=not has_fallen)
                self.academy.statistic("Ball/Falls", has_fallen, "sum")
                self.academy.statistic("Ball/Gravity", platform.gravity, "latest")
                self.academy.statistic("Ball/Ticks", platform.ticks, "mean")
                platform.begin()
        if self.ticks % 5 == 0:
            for platform in self.platforms:
                self.academy.request(platform)
        if self.ticks == self.scouts_from:
            self.academy.request(Scout(-1, self.academy))
        if self.ticks == self.academy.options.watchers_from:
            self.academy.request(Watcher(-2, self.academy))
        self.ticks += 1


class Courier:
    """It is shown a door, and earns 1 for taking it. Its second branch is to ring, for its group.

    One other door is locked. Taking that crashes the player, so a test need not look for it.
    """

    brain = Brain("Courier?team=0", branches=(4, 2))

    def __init__(self, number, academy):
        self.id = number
        self.academy = academy
        self.period = 1 + number % 3
        self.reward = self.group_reward = 0.0
        self.decisions = 0
        self.has_left = False
        self.draw()

    def draw(self):
        self.door, self.locked = self.academy.random.sample(range(4), 2)

    def act(self, _continuous, discrete):
        door, rings = discrete
        assert door != self.locked, "a courier took a locked door"
        self.reward += door == self.door
        self.group_reward += 0.25 * rings
        self.decisions += 1
        self.has_left = self.academy.random.random() < 0.1
        self.draw()

    def sense(self):
        doors = vector("Doors", [float(door == self.door) for door in range(4)])
        table = {
            "name": "Table",
            "shape": [2, 3],
            "properties": [4, 1],
            "floats": {"data": [self.decisions / 8] * 6},
        }
        mask = [door == self.locked for door in range(4)] + [False, False]
        return {"observations": [doors, table], "mask": mask, "group_id": 1}


class Scout(Courier):
    """It has both kinds of action, and earns most by repeating the number that it is shown."""

    brain = Brain("Scout 2?team=1", n_continuous=1, branches=(2,))

    def act(self, continuous, discrete):
        self.reward += 1 - abs(continuous[0] - self.door / 4) + 0.1 * discrete[0]
        self.decisions += 1
        self.draw()

    def sense(self):
        return {"observations": [vector("Number", [self.door / 4])]}


class Couriers:
    """Couriers come and go, and each decides at its own pace. Scouts may appear late."""

    def __init__(self, academy, options):
        self.academy = academy
        self.max_decisions = options.max_decisions or 8
        self.scouts_from = options.scouts_from
        self.agents = []
        self.ticks = 0
        for _ in range(3):
            self.spawn(Courier)

    def spawn(self, kind):
        self.agents.append(kind(self.academy.new_id(), self.academy))

    def tick(self):
        for agent in list(self.agents):
            if agent.has_left or agent.decisions >= self.max_decisions:
                self.academy.end(agent, is_time_limit=not agent.has_left)
                self.agents.remove(agent)
        if len(self.agents) < 8 and self.academy.random.random() < 0.5:
            self.spawn(Courier)
        has_scouts = self.scouts_from is not None and self.ticks >= self.scouts_from
        if has_scouts and not any(isinstance(agent, Scout) for agent in self.agents):
            self.spawn(Scout)
        for agent in self.agents:
            if self.ticks % agent.period == 0:
                self.academy.request(agent)
        self.ticks += 1


class Watcher(Courier):
    """Its camera shows a red or a green wall, and it earns 1 for naming the colour."""

    brain = Brain("Watcher?team=0", branches=(2,))

    def act(self, _continuous, discrete):
        self.reward += discrete[0] == self.door % 2
        self.decisions += 1
        self.draw()

    def sense(self):
        if self.academy.options.crash_without_graphics and self.academy.options.nographics:
            os._exit(139)
        colour = (200, 10, 30) if self.door % 2 else (10, 200, 61)
        wall = self.png(colour)
        cameras = [
            {"name": "Colour", "shape": [3, 20, 24], "png": wall},
            {"name": "Grey", "shape": [1, 20, 24], "png": wall, "mapping": [0, 0, 0]},
            {
                "name": "Stacked",
                "shape": [4, 20, 24],
                "png": wall + self.png(colour[::-1]),
                "mapping": [0, 1, 2, 3, -1, -1],
            },
        ]
        observations = [{**each, "compression": 1, "properties": [1, 2, 2]} for each in cameras]
        return {"observations": [*observations, vector("Time", [self.decisions / 8])]}

    def png(self, colour):
        from PIL import Image

        image = Image.new("RGB", (24, 20), colour)
        image.putpixel((self.decisions % 24, 3), (255, 254, 0))
        file = io.BytesIO()
        image.save(file, "PNG")
        return file.getvalue()


class Cameras:
    def __init__(self, academy, options):
        self.academy = academy
        self.agents = [Watcher(number, academy) for number in range(4)]

    def tick(self):
        for agent in self.agents:
            if agent.decisions >= 4:
                self.academy.end(agent, is_time_limit=False)
                agent.decisions = 0
            self.academy.request(agent)


GAMES = {"balance": Balance, "couriers": Couriers, "cameras": Cameras}
