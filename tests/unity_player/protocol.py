"""ML-Agents' messages as a player sees them, with ordinary lists and maps."""

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

# A field is `name:number:type`. A type may be `[repeated]`, or `{the values of a map}`.
MESSAGES = {
    "Message": "header:1:Header output:2:Output input:3:Input",
    "Header": "status:1:int32",
    "Output": "step:1:StepOutput hello:2:Hello",
    "Hello": "name:1:string protocol:2:string brains:5:[Brain] package:7:string can:8:Can",
    "Can": " ".join(f"flag{number}:{number}:bool" for number in range(1, 8)),
    "Brain": "old_sizes:3:[int32] old_kind:6:int32 name:7:string is_training:8:bool spec:9:Spec",
    "Spec": "n_continuous:1:int32 n_discrete:2:int32 branches:3:[int32]",
    "StepOutput": "infos:2:{Infos} side_channel:3:bytes",
    "Infos": "value:1:[Info]",
    "Info": "reward:7:float done:8:bool max_step:9:bool id:10:int32 mask:11:[bool] "
    "observations:13:[Observation] group_id:14:int32 group_reward:15:float",
    "Observation": "shape:1:[int32] compression:2:int32 png:3:bytes floats:4:Floats "
    "mapping:5:[int32] properties:6:[int32] name:8:string",
    "Floats": "data:1:[float]",
    "Input": "step:1:StepInput hello:2:Greeting",
    "Greeting": "seed:1:int32 protocol:2:string package:3:string can:4:Can areas:5:int32",
    "StepInput": "actions:1:{Actions} command:4:int32 side_channel:5:bytes",
    "Actions": "value:1:[Action]",
    "Action": "old:1:[float] continuous:6:[float] discrete:7:[int32]",
}
Field = descriptor_pb2.FieldDescriptorProto


def add_field(message, name, number, kind):
    field = message.field.add(name=name, number=number, label=Field.LABEL_OPTIONAL)
    if kind[0] in "[{":
        field.label = Field.LABEL_REPEATED
    inner = kind.strip("[]{}")
    if kind[0] == "{":
        entry = message.nested_type.add(name=f"{name.capitalize()}Entry")
        entry.options.map_entry = True
        add_field(entry, "key", 1, "string")
        add_field(entry, "value", 2, inner)
        inner = f"{message.name}.{entry.name}"
    if inner[0].isupper():
        field.type, field.type_name = Field.TYPE_MESSAGE, f".{inner}"
    else:
        field.type = Field.Type.Value(f"TYPE_{inner.upper()}")


def message_class():
    file = descriptor_pb2.FileDescriptorProto(name="player.proto", syntax="proto3")
    for title, fields in MESSAGES.items():
        message = file.message_type.add(name=title)
        for name, number, kind in (each.split(":") for each in fields.split()):
            add_field(message, name, int(number), kind)
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return message_factory.GetMessageClass(pool.FindMessageTypeByName("Message"))


Message = message_class()
