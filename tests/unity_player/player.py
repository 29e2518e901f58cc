"""The stand-in's main loop, which follows that of Unity's Academy and its communicator.

Its log has a line of JSON for each thing that it was told, for the tests to read.
"""

import argparse
import itertools
import json
import os
import random
import struct
import sys
import time
import uuid
from pathlib import Path

import grpc
from games import GAMES
from protocol import Message

ENGINE = uuid.UUID("e951342c-4f7e-11ea-b238-784f4387d1f7").bytes_le
PARAMETERS = uuid.UUID("534c891e-810f-11ea-a9d0-822485860400").bytes_le
STATISTICS = uuid.UUID("a1d8f7b7-cec8-50f9-b78b-d3e165a78520").bytes_le
ENGINE_SETTINGS = [
    ("resolution", "<ii"),
    ("quality_level", "<i"),
    ("time_scale", "<f"),
    ("target_frame_rate", "<i"),
    ("capture_frame_rate", "<i"),
]
AGGREGATIONS = ["mean", "latest", "sum"]
RESET = 1


def parse_arguments():
    parser = argparse.ArgumentParser(allow_abbrev=False)
    add = parser.add_argument
    add("--mlagents-port", type=int, default=5004)
    add("-nographics", action="store_true")
    add("-batchmode", action="store_true")
    add("-logFile", default=os.devnull)
    add("--game", choices=GAMES, required=True)
    add("--max-decisions", type=int)
    add("--scouts-from", type=int, help="the tick at which a second behaviour appears")
    add("--watchers-from", type=int, help="the tick at which a behaviour with cameras appears")
    add("--rename", help="another name for the behaviours")
    add("--crash-without-graphics", action="store_true")
    add("--protocol", default="1.5.0")
    add("--wait", action="store_true", help="wait until the trainer listens")
    add("--sleep", type=float, default=0, help="the seconds that each message takes")
    faults = ["silent", "exit", "crash", "hang", "stop", "garbage", "huge", "short", "nan"]
    add("--fault", choices=faults)
    add("--after", type=int, default=0, help="the number of messages before the fault")
    return parser.parse_known_args()[0]


class Academy:
    def __init__(self, options):
        self.options = options
        self.log_file = Path(options.logFile).open("a", buffering=1)  # noqa: SIM115
        self.log(pid=os.getpid(), arguments=sys.argv[1:])
        self.samplers = {}
        self.described = set()
        self.ids = itertools.count()
        self.largest_action = 0
        self.n_messages = 0
        self.game = None
        self.begin_message()

    def log(self, **facts):
        print(json.dumps(facts), file=self.log_file)

    def begin_message(self):
        self.message = Message(header={"status": 200})
        self.deciding = {}
        self.has_news = False

    def connect(self):
        if self.options.fault == "silent":
            time.sleep(600)
        if self.options.fault == "exit":
            self.log(error="No display was found.")
            sys.exit(3)
        address = f"127.0.0.1:{self.options.mlagents_port}"
        quick = {"grpc.enable_http_proxy": 0, "grpc.max_reconnect_backoff_ms": 100}
        channel = grpc.insecure_channel(address, options=quick.items())
        if self.options.wait:
            grpc.channel_ready_future(channel).result(60)
        self.call = channel.unary_unary("/communicator_objects.UnityToExternalProto/Exchange")
        hello = {"name": "stand-in", "protocol": self.options.protocol, "package": "3.0.0"}
        hello["can"] = {f"flag{number}": True for number in range(1, 8)}
        greeting = self.exchange(Message(header={"status": 200}, output={"hello": hello})).hello
        self.log(seed=greeting.seed, areas=greeting.areas, protocol=greeting.protocol)
        self.random = random.Random(greeting.seed)
        self.n_areas = max(1, greeting.areas)
        self.obey(self.exchange(Message(header={"status": 200})).step)

    def exchange(self, message):
        """Like a real player, it quits if the trainer says so or is gone."""
        data = message if isinstance(message, bytes) else message.SerializeToString()
        try:
            reply = Message.FromString(self.call(data))
        except grpc.RpcError as error:
            self.log(lost=error.code().name)
            sys.exit(0)
        if reply.header.status != 200:
            self.log(closed=True, largest_action=self.largest_action, messages=self.n_messages)
            sys.exit(0)
        return reply.input

    def run(self):
        while True:
            self.game.tick()
            if self.has_news:
                if self.options.sleep:
                    time.sleep(self.options.sleep)
                is_faulty = self.options.fault and self.n_messages == self.options.after
                self.n_messages += 1
                self.obey(self.exchange(self.spoiled() if is_faulty else self.message).step)

    def spoiled(self):
        fault, message = self.options.fault, self.message
        self.log(fault=fault)
        if fault == "crash":
            os.kill(os.getpid(), 9)
        if fault == "hang":
            time.sleep(600)
        if fault == "stop":
            return Message(header={"status": 400})
        if fault == "garbage":
            return b"\x12\xff\xff not a message"
        if fault == "huge":
            return bytes(65 * 2**20)
        first = next(iter(message.output.step.infos.values())).value[-1]
        if fault == "short":
            del first.observations[0].floats.data[-1]
        if fault == "nan":
            first.observations[0].floats.data[0] = float("nan")
        return message

    def obey(self, step):
        self.read_side_channels(step.side_channel)
        deciding = self.deciding
        self.begin_message()
        if step.command == RESET:
            self.log(reset=True)
            self.game = GAMES[self.options.game](self, self.options)
            return
        for name, agents in deciding.items():
            for agent, action in zip(agents, step.actions[name].value, strict=True):
                continuous, discrete = action.continuous[:], action.discrete[:]
                if self.is_old and agent.brain.n_continuous:
                    continuous = action.old[:]
                elif self.is_old:
                    discrete = [int(each) for each in action.old]
                self.largest_action = max([self.largest_action, *map(abs, continuous)])
                agent.act(continuous, discrete)

    @property
    def is_old(self):
        return self.options.protocol < "1.3"

    def read_side_channels(self, data):
        while data:
            channel, length = struct.unpack_from("<16si", data)
            payload, data = data[20 : 20 + length], data[20 + length :]
            if channel == ENGINE:
                name, layout = ENGINE_SETTINGS[struct.unpack_from("<i", payload)[0]]
                self.log(engine=name, value=struct.unpack(layout, payload[4:]))
            elif channel == PARAMETERS:
                self.read_parameter(payload)

    def read_parameter(self, payload):
        (length,) = struct.unpack_from("<i", payload)
        name, is_sampler = struct.unpack_from(f"<{length}si", payload, 4)
        name, rest = name.decode(), payload[8 + length :]
        seed, kind = None, "constant"
        if is_sampler:
            seed, code = struct.unpack_from("<ii", rest)
            kind, rest = ["uniform", "gaussian", "ranges"][code], rest[8:]
        if kind == "ranges":
            assert struct.unpack_from("<i", rest)[0] * 4 == len(rest) - 4
            rest = rest[4:]
        numbers = struct.unpack(f"<{len(rest) // 4}f", rest)
        self.samplers[name] = (kind, numbers, random.Random(seed))
        self.log(parameter=name, kind=kind, numbers=numbers, sampler_seed=seed)

    # The games call the methods from here on.

    def parameter(self, name, default):
        kind, numbers, generator = self.samplers.get(name, ("constant", [default], None))
        if kind == "constant":
            return numbers[0]
        if kind == "gaussian":
            return generator.gauss(*numbers)
        first = generator.randrange(0, len(numbers), 2)
        return generator.uniform(*numbers[first : first + 2])

    def statistic(self, name, value, aggregation):
        payload = struct.pack("<i", len(name)) + name.encode()
        payload += struct.pack("<fi", value, AGGREGATIONS.index(aggregation))
        header = struct.pack("<16si", STATISTICS, len(payload))
        self.message.output.step.side_channel += header + payload

    def new_id(self):
        return next(self.ids)

    def request(self, agent):
        self.report(agent)
        self.deciding.setdefault(self.options.rename or agent.brain.name, []).append(agent)

    def end(self, agent, is_time_limit):
        self.report(agent, done=True, max_step=is_time_limit)

    def report(self, agent, **flags):
        brain, output = agent.brain, self.message.output
        name = self.options.rename or brain.name
        if name not in self.described:
            self.described.add(name)
            output.hello.brains.add(name=name, is_training=True, **self.actions_of(brain))
        rewards = {"reward": agent.reward, "group_reward": getattr(agent, "group_reward", 0)}
        output.step.infos[name].value.add(id=agent.id, **rewards, **flags, **agent.sense())
        agent.reward = agent.group_reward = 0.0
        self.has_news = True

    def actions_of(self, brain):
        if self.is_old:
            sizes = brain.branches or [brain.n_continuous]
            return {"old_sizes": sizes, "old_kind": int(not brain.branches)}
        spec = {"n_continuous": brain.n_continuous, "n_discrete": len(brain.branches)}
        return {"spec": {**spec, "branches": brain.branches}}


if __name__ == "__main__":
    academy = Academy(parse_arguments())
    academy.connect()
    academy.run()
