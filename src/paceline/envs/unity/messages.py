"""The messages of ML-Agents' protocol, version 1.5, with the fields that paceline uses.

The classes are made when this module loads, so they suit any version of protobuf, and they live in
a pool of their own, so `mlagents_envs` can be imported beside them.

Lists of floats and of flags are declared as bytes. Their encoding is the same, since Unity packs
them, and NumPy then reads a whole list at once.
"""

from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

SERVICE = "communicator_objects.UnityToExternalProto"
METHOD = "Exchange"
COMMUNICATION_VERSION = "1.5.0"
GOES_ON, CLOSES = 200, 400
"""The values of a header's status."""
RESET = 1
"""A step input's command. Without one, Unity steps."""
UNCOMPRESSED, PNG = 0, 1
"""The values of an observation's compression."""
CAPABILITIES = (
    "base",
    "concatenated_pngs",
    "channel_mapping",
    "hybrid_actions",
    "training_analytics",
    "variable_length_observations",
    "agent_groups",
)

# Each field has its number and its type. A type in a list is repeated. A map is, in its encoding,
# a list of entries with a key and a value.
_FIELDS: dict[str, dict[str, tuple[int, str | list[str]]]] = {
    "Message": {"header": (1, "Header"), "output": (2, "Output"), "input": (3, "Input")},
    "Header": {"status": (1, "int32")},
    "Output": {"step": (1, "StepOutput"), "initial": (2, "InitialOutput")},
    "Input": {"step": (1, "StepInput"), "initial": (2, "InitialInput")},
    "InitialOutput": {
        "communication_version": (2, "string"),
        "behaviors": (5, ["BrainParameters"]),
        "package_version": (7, "string"),
    },
    "InitialInput": {
        "seed": (1, "int32"),
        "communication_version": (2, "string"),
        "package_version": (3, "string"),
        "capabilities": (4, "Capabilities"),
        "num_areas": (5, "int32"),
    },
    "Capabilities": {name: (number, "bool") for number, name in enumerate(CAPABILITIES, 1)},
    "BrainParameters": {
        "old_action_sizes": (3, ["int32"]),
        "old_is_continuous": (6, "bool"),
        "name": (7, "string"),
        "actions": (9, "ActionSpec"),
    },
    "ActionSpec": {"n_continuous": (1, "int32"), "branch_sizes": (3, ["int32"])},
    "StepOutput": {"behaviors": (2, ["AgentInfosEntry"]), "side_channel": (3, "bytes")},
    "AgentInfosEntry": {"key": (1, "string"), "value": (2, "AgentInfos")},
    "AgentInfos": {"agents": (1, ["AgentInfo"])},
    "AgentInfo": {
        "reward": (7, "float"),
        "done": (8, "bool"),
        "max_step_reached": (9, "bool"),
        "id": (10, "int32"),
        "forbidden": (11, "bytes"),
        "observations": (13, ["Observation"]),
        "group_reward": (15, "float"),
    },
    "Observation": {
        "shape": (1, ["int32"]),
        "compression": (2, "int32"),
        "pngs": (3, "bytes"),
        "floats": (4, "Floats"),
        "channel_mapping": (5, ["int32"]),
        "axis_properties": (6, ["int32"]),
        "name": (8, "string"),
    },
    "Floats": {"data": (1, "bytes")},
    "StepInput": {
        "behaviors": (1, ["AgentActionsEntry"]),
        "command": (4, "int32"),
        "side_channel": (5, "bytes"),
    },
    "AgentActionsEntry": {"key": (1, "string"), "value": (2, "AgentActions")},
    "AgentActions": {"agents": (1, ["AgentAction"])},
    "AgentAction": {
        "old_actions": (1, "bytes"),
        "continuous": (6, "bytes"),
        "discrete": (7, ["int32"]),
    },
}


def _make_classes() -> dict[str, Any]:
    field_type = descriptor_pb2.FieldDescriptorProto
    file = descriptor_pb2.FileDescriptorProto(name="unity.proto", syntax="proto3")
    for message_name, fields in _FIELDS.items():
        message = file.message_type.add(name=message_name)
        for name, (number, declared) in fields.items():
            field = message.field.add(name=name, number=number, label=field_type.LABEL_OPTIONAL)
            kind = declared
            if not isinstance(kind, str):
                field.label = field_type.LABEL_REPEATED
                (kind,) = kind
            if kind in _FIELDS:
                field.type = field_type.TYPE_MESSAGE
                field.type_name = f".{kind}"
            else:
                field.type = getattr(field_type, f"TYPE_{kind.upper()}")
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return {
        name: message_factory.GetMessageClass(pool.FindMessageTypeByName(name)) for name in _FIELDS
    }


CLASSES = _make_classes()
Message = CLASSES["Message"]


class ProtocolError(Exception):
    """Unity sent something that cannot be read. The text says what, as a clause."""
