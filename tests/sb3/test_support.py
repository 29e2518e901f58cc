"""A model that the fused kernels cannot run falls back to SB3's own code."""

import copy

import numpy as np
import pytest
import stable_baselines3
import torch
from gymnasium import spaces
from stable_baselines3.common.policies import ActorCriticPolicy
from toys import Sampled

from paceline.sb3 import PPO

# The last minibatch is short on purpose.
pytestmark = pytest.mark.filterwarnings("ignore:You have specified a mini-batch")


SMALL = {"n_steps": 24, "batch_size": 16, "n_epochs": 2, "seed": 1, "device": "cpu"}


VECTOR = spaces.Box(-2, 2, (3,))


class OwnPolicy(ActorCriticPolicy):
    pass


def freeze(model):
    model.policy.value_net.requires_grad_(False)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("reason", "options", "change"),
    [
        (
            "a CNN",
            {
                "policy": "CnnPolicy",
                "env": Sampled(spaces.Box(0, 255, (1, 36, 36), np.uint8), spaces.Discrete(2)),
            },
            None,
        ),
        ("gSDE", {"use_sde": True}, None),
        ("the policy class OwnPolicy", {"policy": OwnPolicy}, None),
        (
            "the optimiser RMSprop",
            {"policy_kwargs": {"optimizer_class": torch.optim.RMSprop}},
            None,
        ),
        ("Adam with eps=1e-08", {"policy_kwargs": {"optimizer_kwargs": {}}}, None),
        ("the activation Mish", {"policy_kwargs": {"activation_fn": torch.nn.Mish}}, None),
        ("MultiBinary actions", {"env": Sampled(VECTOR, spaces.MultiBinary(2))}, None),
        ("frozen parameters, or hooks on them", {}, freeze),
        (
            "replaced methods",
            {},
            lambda model: setattr(model.rollout_buffer, "add", model.rollout_buffer.add),
        ),
        (
            "hooks on the optimiser",
            {},
            lambda model: model.policy.optimizer.register_step_post_hook(lambda *_: None),
        ),
        ("squashed actions", {}, lambda model: setattr(model.policy, "_squash_output", True)),
        (
            "a network that was changed",
            {},
            lambda model: model.policy.mlp_extractor.policy_net.append(torch.nn.Dropout(0)),
        ),
        (
            "hooks on the policy",
            {},
            lambda model: model.policy.action_net.register_forward_hook(lambda *_: None),
        ),
    ],
)
def test_what_cannot_be_fused_runs_as_in_sb3_and_says_why_in_one_line(
    capsys, reason, options, change
):
    def weights(kind):
        model = kind(
            **{"policy": "MlpPolicy", "env": "Pendulum-v1", **SMALL, **copy.deepcopy(options)}
        )
        if change:
            change(model)
        return model.learn(48).policy.parameters_to_vector().tobytes()

    assert weights(PPO) == weights(stable_baselines3.PPO)
    line = f"paceline: this model runs on SB3's own code, at SB3's speed, because of {reason}.\n"
    assert capsys.readouterr() == ("", line)


@pytest.mark.parametrize(
    ("options", "device"),
    [({}, "cpu"), ({"device": "meta"}, "meta"), ({"policy": OwnPolicy}, "meta")],
)
@pytest.mark.filterwarnings("ignore:You are trying to run PPO on the GPU")
def test_only_a_model_that_can_be_fused_stays_on_the_cpu_when_there_is_a_gpu(
    monkeypatch, options, device
):
    """PyTorch's meta device stands in for a GPU."""

    def choose(name):
        return torch.device("meta" if name == "auto" else name)

    for module in ("base_class", "buffers"):
        monkeypatch.setattr(f"stable_baselines3.common.{module}.get_device", choose)
    model = PPO(**{"policy": "MlpPolicy", "env": "CartPole-v1", **options})
    assert model.policy.device.type == device
    assert model._is_fused() == (device == "cpu")
