"""`to_sb3`: make a model of plain SB3's with the policy of an agent."""

import os
from typing import Any

import gymnasium as gym
import numpy as np
import torch
from gymnasium import spaces
from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.preprocessing import is_image_space
from stable_baselines3.common.vec_env import DummyVecEnv, VecEnv, unwrap_vec_normalize

from paceline.algorithms.table import load
from paceline.base.errors import InputError, short_repr
from paceline.base.warnings import warn
from paceline.envs.spaces.comparing import differences
from paceline.envs.spaces.layout import Leaf, Node, describe_spaces, leaves
from paceline.networks.policy import Policy
from paceline.networks.spec import Weights
from paceline.sb3.conversion import files, normalizers
from paceline.sb3.conversion.hyperparameters import sb3_arguments
from paceline.sb3.networks import ACTIVATIONS, net_arch_of, tensors_of
from paceline.settings.references import is_not_repeatable
from paceline.settings.request import refuse_changes
from paceline.training.agent import Agent, session_of
from paceline.training.session import Session
from paceline.training.team_state import TeamState, state_for


def to_sb3(agent: Any, env: Any = None) -> Any:
    """Return a model of plain SB3's that takes the actions of an agent with MLPs.

    If the agent normalises, the model's environment is in a `VecNormalize` with its statistics.
    That is `model.get_vec_normalize_env()`, and SB3's `predict` needs what it has normalised. A
    policy that has seen action masks becomes sb3-contrib's `MaskablePPO`.

    Args:
        agent: An agent, or the path of a policy file or a run folder.
        env: The model's environment, as `paceline.make` takes it, or a `VecEnv`. By default it is
            the agent's own, which for a saved policy imports what the file names.
    """
    if isinstance(agent, str | os.PathLike):
        agent = load(agent)
    if not isinstance(agent, Agent):
        raise InputError(f"to_sb3 takes an agent or its file, and not {short_repr(agent)}.")
    session = session_of(agent)
    state, settings, schema = session.state, session.settings, session.algorithm.schema
    if isinstance(state, TeamState):
        raise InputError(
            "SB3 has no model for a multi-agent run. To use its policies without paceline, export "
            "them to ONNX."
        )
    policy = state.policy
    reason = _what_cannot_cross(policy, state.is_masked, schema.class_name)
    if reason is not None:
        raise _refusal(reason)
    sb3_class = files.sb3_class("MaskablePPO" if state.is_masked else schema.class_name)
    venv = normalizers.with_vec_normalize(_vec_env(session, env), state, settings)
    arguments = sb3_arguments(settings, sb3_class, schema, venv)
    is_dict = isinstance(venv.observation_space, spaces.Dict)
    if is_dict and schema.class_name != "PPO":
        arguments.pop("n_steps", None)  # SB3 has no n-step returns for a Dict.
    model = sb3_class(
        "MultiInputPolicy" if is_dict else "MlpPolicy",
        venv,
        policy_kwargs=_policy_kwargs(policy),
        device="cpu",
        **arguments,
    )
    _write_weights(model, normalizers.weights_for_raw_one_hots(policy))
    model.num_timesteps = state.steps
    return model


def _refusal(reason: str) -> InputError:
    return InputError(
        f"This policy cannot be converted, because of {reason}. To use it without paceline, export "
        "it to ONNX."
    )


def _what_cannot_cross(policy: Policy, is_masked: bool, class_name: str) -> str | None:
    observation, action = policy.plan.spaces.observation, policy.plan.spaces.action
    if policy.spec.extractor is not None:
        return policy.spec.extractor.description
    if policy.plan.n_critic_only:
        return "critic_keys"
    if not isinstance(action, Leaf):
        return f"a {action.kind.capitalize()} of actions"
    if action.kind == "binary":
        return "MultiBinary actions"
    if action.kind == "box" and not action.dtype.startswith("float"):
        return "a Box of whole numbers as the action"
    if action.divisor != 1:
        return "actions that are scaled for a Unity game"
    if not np.isfinite(policy.plan.actions.bounds).all():
        return "actions without bounds"
    if is_masked and class_name != "PPO":
        return f"action masks, which SB3's {class_name} lacks"
    if not isinstance(observation, Leaf):
        if observation.kind == "tuple" or any(len(path) > 1 for path, _ in leaves(observation)):
            return "a Tuple or a nested Dict of observations"
        if not all(isinstance(key, str) for key, _ in observation.items):
            return "a Dict with keys that are not text"
    for _, leaf in (*leaves(observation), *leaves(action)):
        if leaf.kind == "choice" and any(leaf.starts):
            return "a discrete space that does not start at 0"
        if leaf.kind == "choice" and len(leaf.shape) > 1:
            return "a MultiDiscrete space with several axes"
    return None


def _vec_env(session: Session, env: Any) -> VecEnv:
    stored = state_for(session.state, None).policy.plan.spaces
    if isinstance(env, VecEnv):
        venv = env
    elif env is None and is_not_repeatable(session.source.env):
        venv = DummyVecEnv([lambda: _SpacesOnly(stored.observation, stored.action)])
    else:
        made = session.source_for(env, {})[0].open(0)
        if not isinstance(made, gym.Env):
            raise InputError("SB3 cannot take this vector environment. Pass env= a single one.")
        venv = DummyVecEnv([lambda: Monitor(made)])
    space = venv.observation_space
    if any(map(is_image_space, space.values() if isinstance(space, spaces.Dict) else [space])):
        raise _refusal("a grid of uint8, which SB3 would take for an image")
    if unwrap_vec_normalize(venv) is not None:
        raise InputError("Pass env without VecNormalize: the model gets one with the statistics.")
    found = describe_spaces(venv.observation_space, venv.action_space)
    changes = differences(stored, found)
    paths = [[path for path, _ in leaves(each.observation)] for each in (stored, found)]
    if not changes and paths[0] != paths[1]:
        changes = ["the keys of the observation are in another order"]
    refuse_changes("The environment does not fit the policy", changes)
    return venv


class _SpacesOnly(gym.Env[Any, Any]):
    """Stands in for an environment that cannot be made again, so that a model can be built."""

    def __init__(self, observation: Node, action: Node) -> None:
        self.observation_space = _space_of(observation)
        self.action_space = _space_of(action)
        warn(
            "The policy's environment cannot be made again, so the bounds of its observations are "
            "unknown, and SB3 may refuse to load the model with one. To avoid that, give env."
        )

    def reset(self, **_: Any) -> Any:
        raise InputError("This model has no environment. Pass one to to_sb3 as env.")


def _space_of(node: Node) -> spaces.Space[Any]:
    if not isinstance(node, Leaf):
        return spaces.Dict([(str(key), _space_of(child)) for key, child in node.items])
    if node.kind == "binary":
        return spaces.MultiBinary(node.shape[0] if len(node.shape) == 1 else node.shape)
    if node.kind == "choice":
        return (
            spaces.MultiDiscrete(node.options) if node.shape else spaces.Discrete(node.options[0])
        )
    if not node.low:  # The bounds of observations are not stored.
        return spaces.Box(-np.inf, np.inf, node.shape, np.float32)
    dtype: Any = np.dtype(node.dtype).type
    low, high = (np.array(bounds, dtype).reshape(node.shape) for bounds in (node.low, node.high))
    return spaces.Box(low, high, dtype=dtype)


def _policy_kwargs(policy: Policy) -> dict[str, Any]:
    net_arch = net_arch_of({name: mlp.hidden for name, mlp in policy.spec.mlps.items()})
    [activation] = (kind for kind, name in ACTIVATIONS.items() if name == policy.spec.activation)
    return {"net_arch": net_arch, "activation_fn": activation}


def _write_weights(model: Any, weights: Weights) -> None:
    """Each target network starts as a copy of its network."""
    with torch.no_grad():
        for are_targets in (False, True):
            for name, parts in tensors_of(model, are_targets).items():
                for part, values in zip(parts, np.split(weights[name], len(parts)), strict=True):
                    part.copy_(torch.from_numpy(values))
