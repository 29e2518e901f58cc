"""What belongs to another algorithm is refused, with the name of that algorithm."""

import re
from pathlib import Path

import pytest

from paceline import DQN, PPO, SAC, TD3


@pytest.mark.parametrize(
    ("agent_type", "given", "message"),
    [
        (
            PPO,
            {"tau": 0.1},
            "for PPO. Only SAC, TD3 and DQN have it: use one of them (--algo sac, td3 or dqn)",
        ),
        (SAC, {"n_epochs": 2}, "Only PPO has it: use PPO (--algo ppo), or leave n_epochs out."),
        (TD3, {"ent_coef": 0}, "Only PPO and SAC have it"),
        (SAC, {"lstm_hidden_size": 8}, "Only PPO has LSTMs"),
        (SAC, {"lstm": True}, "Only PPO has LSTMs"),
        (DQN, {"encoder": "nature"}, "Only PPO has encoders for images"),
        (DQN, {"noise_std": 0.1}, "Only SAC and TD3 have it, as action_noise"),
        (SAC, {"lr": 0.1}, "Did you mean 'learning_rate'?"),
        (SAC, {"qqq": 0.1}, "`paceline train --algo sac --help` lists them."),
        (
            SAC,
            {"recipe": "classic"},
            "are default, default-large, sb3 and ml-agents. Only PPO has that one",
        ),
        (PPO, {"recipe": "default"}, "Only SAC, TD3 and DQN have that one"),
        (PPO, {"algo": "SAC"}, "Use paceline.SAC, without algo."),
        (PPO, {"algo": "a2c"}, "Use paceline.PPO, paceline.SAC, paceline.TD3 or paceline.DQN"),
    ],
)
def test_the_error_names_the_way_out(agent_type, given, message):
    with pytest.raises(ValueError, match=re.escape(message)):
        agent_type("Pendulum-v1", **given)


def test_a_config_file_may_name_its_algorithm():
    Path("sac.yaml").write_text("env: Pendulum-v1\nalgo: SAC\ntau: 0.5")
    assert SAC(config="sac.yaml").settings["tau"] == 0.5
    with pytest.raises(ValueError, match=re.escape("not for PPO. Use SAC(config=...).")):
        PPO(config="sac.yaml")
    Path("any.yaml").write_text("env: Pendulum-v1\ntau: 0.5")
    assert TD3(config="any.yaml").settings["tau"] == 0.5
    with pytest.raises(ValueError, match=r"any\.yaml: There is no setting 'tau' for PPO"):
        PPO(config="any.yaml")
    Path("a2c.yaml").write_text("algo: a2c")
    with pytest.raises(ValueError, match="This version has ppo, sac, td3, dqn"):
        PPO(config="a2c.yaml")
