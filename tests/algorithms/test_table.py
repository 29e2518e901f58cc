from pathlib import Path

import pytest

import paceline
from paceline.algorithms import table
from paceline.settings.recipes import PLAIN_RECIPE
from paceline.training.agent import algorithm_of


@pytest.mark.parametrize("name", table.ALGORITHMS)
def test_each_row_names_parts_that_belong_together(name):
    schema, agent_type = table.schema_of(name), table.agent_type(name)
    assert algorithm_of(agent_type).schema is schema
    assert (schema.algorithm, schema.class_name) == (name, agent_type.__name__)
    assert schema.recipes[PLAIN_RECIPE] == {}
    assert set(schema.network_settings) <= set(schema.fields)


def test_the_table_imports_no_algorithm_and_a_schema_imports_no_numpy(spawn):
    program = """
import sys
from paceline.algorithms import table
print([name for name in table.ALGORITHMS if f"paceline.algorithms.{name}" in sys.modules])
for name in table.ALGORITHMS:
    table.schema_of(name)
print("numpy" in sys.modules)
"""
    assert spawn("-c", program).communicate() == ("[]\nFalse\n", "")


@pytest.mark.parametrize("name", table.ALGORITHMS)
def test_load_gives_the_class_of_the_file_and_the_others_say_so(name):
    env = "CartPole-v1" if name == "dqn" else "Pendulum-v1"
    agent_type = table.agent_type(name)
    agent_type(env, net_arch=[4]).save("policy.safetensors")
    assert type(paceline.load("policy.safetensors")) is agent_type
    agent = paceline.load(Path("policy.safetensors"), env, gamma=0.5)
    assert (type(agent), agent.settings["gamma"]) == (agent_type, 0.5)
    assert agent.env_method("close") == [None]
    for other in table.ALGORITHMS.keys() - {name}:
        with pytest.raises(ValueError, match=rf"Use {name.upper()}\.load, or paceline\.load"):
            table.agent_type(other).load("policy.safetensors")
