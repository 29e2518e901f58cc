"""The one definition of the settings.

It feeds the arguments of `PPO`, the flags of `paceline train`, YAML files and `docs/settings.md`.
The defaults are SB3's.
"""

import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from paceline.base.errors import InputError, brief, did_you_mean
from paceline.settings import references, structures
from paceline.settings.habits import refuse_arguments
from paceline.settings.structures import Encoder, NetArch, Schedule, or_function
from paceline.settings.values import Parser, boolean, choice, count, optional, parse, real

_ENVIRONMENT, _ROLLOUTS, _LOSS = "Environment", "Rollouts and updates", "Loss"
_NETWORK, _ATARI, _COMPUTE = "Network", "Atari", "Compute"
_WATCHING = "Evaluation and logging"
_MAX_KWARGS_TEXT = 20_000
_TOO_LARGE = references.not_repeatable("too large")
_schedule = or_function(structures.schedule_shape)
_positive = real(0, above=True)


def _setting(default: Any, parser: Parser[Any], group: str, description: str) -> Any:
    metadata = {"parser": parser, "group": group, "description": description, "default": default}
    return dataclasses.field(default_factory=lambda: parser(default), metadata=metadata)


# fmt: off
@dataclass(frozen=True, kw_only=True)
class Settings:
    """Every setting of a run, parsed and checked."""

    n_envs: int = _setting(1, count(1, 65_536), _ENVIRONMENT,
        "Copies of the environment.")
    env_kwargs: dict[str, Any] = _setting(None, structures.keywords, _ENVIRONMENT,
        "Arguments for making the environment, such as '{g: 9.81}'.")
    max_episode_steps: int | None = _setting(None, optional(count()), _ENVIRONMENT,
        "A time limit in simulator steps, in place of a registered environment's own.")
    frame_skip: int = _setting(1, count(), _ENVIRONMENT,
        "Simulator steps for each action. Their rewards are summed.")
    frame_stack: int = _setting(1, count(1, 1024), _ENVIRONMENT,
        "How many of the latest observations the policy sees.")
    normalize_obs: bool = _setting(False, boolean, _ENVIRONMENT,
        "Standardise observations by their running mean and variance, then clip to 10.")
    normalize_reward: bool = _setting(False, boolean, _ENVIRONMENT,
        "Divide rewards by the running deviation of the discounted return, then clip to 10.")
    clip_reward: bool = _setting(False, boolean, _ENVIRONMENT,
        "Learn from rewards clipped to -1 and 1. Reported returns stay raw.")
    reward_scale: float = _setting(1.0, _positive, _ENVIRONMENT,
        "Learn from rewards multiplied by this, after any clipping.")

    n_steps: int = _setting(2048, count(), _ROLLOUTS,
        "Steps that each environment takes in a rollout.")
    batch_size: int = _setting(64, count(), _ROLLOUTS,
        "Samples in a minibatch.")
    n_epochs: int = _setting(10, count(), _ROLLOUTS,
        "Passes over each rollout.")
    learning_rate: float | Schedule = _setting(3e-4, or_function(real(0)), _ROLLOUTS,
        "Adam's step size.")
    lr_schedule: Schedule = _setting("constant", _schedule, _ROLLOUTS,
        "constant, linear (down to 0), or with an end, such as 'linear to 1e-5'.")
    max_grad_norm: float = _setting(0.5, real(0, above=True, infinite=True), _ROLLOUTS,
        "A longer gradient is scaled down to this length. inf turns it off.")
    target_kl: float | None = _setting(None, optional(_positive), _ROLLOUTS,
        "End an update once a minibatch's approximate KL passes 1.5 times this.")
    seed: int | None = _setting(None, optional(count(0)), _ROLLOUTS,
        "Seeds the weights, actions, minibatches and environments. none draws one and records it.")

    gamma: float = _setting(0.99, real(0, 1), _LOSS,
        "The discount factor.")
    gae_lambda: float = _setting(0.95, real(0, 1), _LOSS,
        "The lambda of generalised advantage estimation.")
    time_horizon: int | None = _setting(None, optional(count()), _LOSS,
        "The advantage estimate bootstraps after every so many steps of an episode.")
    normalize_advantage: bool = _setting(True, boolean, _LOSS,
        "Standardise the advantages of each minibatch.")
    clip_range: float | Schedule = _setting(0.2, or_function(_positive), _LOSS,
        "How far the probability ratio may move from 1.")
    clip_schedule: Schedule = _setting("constant", _schedule, _LOSS,
        "Like lr_schedule, for clip_range.")
    clip_range_vf: float | Schedule | None = _setting(None, structures.value_clip, _LOSS,
        "How far a value may move from its estimate in the rollout. same follows clip_range.")
    vf_clip_loss: str = _setting("clipped", choice("clipped", "max"), _LOSS,
        "With clip_range_vf: the clipped error alone (SB3), or the max of both errors (CleanRL).")
    ent_coef: float | Schedule = _setting(0.0, or_function(real()), _LOSS,
        "The weight of the entropy bonus.")
    ent_schedule: Schedule = _setting("constant", _schedule, _LOSS,
        "Like lr_schedule, for ent_coef.")
    vf_coef: float = _setting(0.5, real(0), _LOSS,
        "The weight of the value loss, which is the mean squared error.")

    net_arch: NetArch = _setting("64,64", structures.net_arch, _NETWORK,
        "Hidden layers: 64,64 for both networks, or '{pi: [64], vf: [128, 128]}'.")
    activation: str = _setting("tanh", choice("tanh", "relu", "silu", swish="silu"), _NETWORK,
        "tanh, relu or silu.")
    log_std_init: float = _setting(0.0, real(-20, 20), _NETWORK,
        "The first log standard deviation of continuous actions.")
    ortho_init: bool = _setting(True, boolean, _NETWORK,
        "Start from orthogonal weights, or else from PyTorch's uniform ones.")
    encoder: Encoder = _setting("auto", structures.encoder, _NETWORK,
        "For images: auto, nature, simple, impala, or convolutions as '[[channels, kernel, "
        "stride], ...]'. Or your own nn.Module, as module:name, for the whole observation.")
    features_dim: int = _setting(256, count(1, 65_536), _NETWORK,
        "The features that a built-in encoder makes of each image.")
    lstm_hidden_size: int | None = _setting(None, optional(count(1, 16_384)), _NETWORK,
        "Give the policy memory: an LSTM of this width, before the hidden layers.")
    sequence_length: int = _setting(64, count(), _NETWORK,
        "The most steps that a gradient flows back through the LSTM.")
    shared: str = _setting("encoder", structures.sharing, _NETWORK,
        "What the actor and the critic share: none, encoder, or all but their output layers.")

    sticky_actions: float = _setting(0.0, real(0, 1), _ATARI,
        "The chance that a frame repeats the action before. Gymnasium's v5 games have 0.25.")
    terminal_on_life_loss: bool = _setting(True, boolean, _ATARI,
        "A lost life ends the return that is learned from, but not the game or its score.")
    noop_max: int = _setting(30, count(0, 10_000), _ATARI,
        "A game starts after a random wait of up to this many frames.")
    fire_on_reset: bool = _setting(True, boolean, _ATARI,
        "Press FIRE when a game starts.")

    eval_every: int | None = _setting(None, optional(count()), _WATCHING,
        "Evaluate every so many steps and at the end of the budget, and keep the best policy.")
    eval_episodes: int = _setting(10, count(), _WATCHING,
        "The episodes of each evaluation.")
    eval_env: Any = _setting(None, structures.environment, _WATCHING,
        "The environment to evaluate in. none is another copy of the training's.")
    save_every: int | None = _setting(None, optional(count()), _WATCHING,
        "Keep a numbered policy every so many steps.")
    log_info: list[str] = _setting(None, structures.names, _WATCHING,
        "Keys of info to average over each rollout, such as drag,lift.")

    learner: str = _setting("auto", choice("auto", "fused", "torch"), _COMPUTE,
        "fused trains MLPs on the CPU, and torch everything. auto takes fused where it can.")
    device: str = _setting("auto", structures.device, _COMPUTE,
        "cpu, cuda, cuda:N or mps. auto puts images on a GPU if there is one.")
    dtype: str = _setting("float32", choice("float32", "float64"), _COMPUTE,
        "The precision of the update. float64 needs the torch learner.")
    threads: int | None = _setting("auto", optional(count(), "auto"), _COMPUTE,
        "Compute threads. auto takes more than 1 only for a large network. fused uses up to 2.")
    workers: int = _setting(0, count(0, 1024), _COMPUTE,
        "Processes to spread the environments over. 0 keeps them in this one.")
    overlap: bool = _setting(False, boolean, _COMPUTE,
        "Collect the next rollout in workers during the update, one policy behind.")
    step_timeout: float | None = _setting(None, optional(_positive), _COMPUTE,
        "With workers: stop if a step or a reset takes more than this many seconds.")

    @property
    def n_workers(self) -> int:
        """With the one that `overlap` implies."""
        return max(self.workers, int(self.overlap))
# fmt: on


FIELDS = {field.name: field for field in dataclasses.fields(Settings)}
ONLOOKERS = tuple(name for name in FIELDS if FIELDS[name].metadata["group"] == _WATCHING)
"""The settings that change nothing that is learned."""
FALSE_FRIENDS = {
    **dict.fromkeys(("eval_freq", "eval_interval"), "eval_every"),
    **dict.fromkeys(("save_freq", "checkpoint_interval"), "save_every"),
    "info_keywords": "log_info",
    **dict.fromkeys(("total_timesteps", "n_timesteps", "timesteps", "max_steps"), "steps"),
    "lr": "learning_rate",
    "policy_kwargs": "net_arch",
    "features_extractor_class": "encoder",
    "share_features_extractor": "shared",
    **dict.fromkeys(("lstm", "memory", "recurrent"), "lstm_hidden_size"),
    **dict.fromkeys(("repeat_action_probability", "action_repeat_probability"), "sticky_actions"),
    "episodic_life": "terminal_on_life_loss",
}
"""Other libraries' names, whose nearest spelling here means something else."""


def default_text(name: str) -> str:
    """A setting's default as one would type it."""
    return str(FIELDS[name].metadata["default"]).lower()


def parse_settings(given: Mapping[str, Any], also_known: tuple[str, ...] = ()) -> dict[str, Any]:
    """Check each name and value. `also_known` are the caller's own keys, for suggestions."""
    refuse_arguments(given)
    if "steps" in given:
        raise InputError(
            f"steps is not a setting. Pass it to learn: learn({brief(given['steps'])})."
        )
    for name in given:
        if name not in FIELDS:
            nearest = did_you_mean(FALSE_FRIENDS.get(name, name), [*FIELDS, *also_known])
            raise InputError(
                f"There is no setting {brief(name)}."
                + (nearest or " `paceline train --help` lists them.")
            )
    return {name: parse(name, FIELDS[name].metadata["parser"], given[name]) for name in given}


def to_plain(settings: Settings) -> dict[str, Any]:
    """The settings as a file holds them: plain values, with functions by name."""
    plain = {name: _plain(getattr(settings, name)) for name in FIELDS}
    pi, vf = map(list, settings.net_arch)
    plain["net_arch"] = pi if pi == vf else {"pi": pi, "vf": vf}
    if isinstance(settings.encoder, tuple):
        plain["encoder"] = [list(each) for each in settings.encoder]
    kwargs = plain["env_kwargs"]
    while len(ascii(kwargs)) > _MAX_KWARGS_TEXT:  # Or the file would be too large to read back.
        largest = max(kwargs, key=lambda key: len(ascii(kwargs[key])))
        if kwargs[largest] == _TOO_LARGE:
            raise InputError(f"env_kwargs has too many names to be stored: {len(kwargs):,}.")
        kwargs[largest] = _TOO_LARGE
    return plain


def _plain(value: Any, depth: int = 0) -> Any:
    if value is None or type(value) in (bool, int, float, str):
        return value
    if getattr(value, "shape", None) == () and type(value.item()) in (bool, int, float, str):
        return value.item()
    if depth < 10 and type(value) is dict and all(type(key) in (str, int) for key in value):
        return {key: _plain(each, depth + 1) for key, each in value.items()}
    if depth < 10 and type(value) in (list, tuple) and len(value) <= 1000:
        return type(value)(_plain(each, depth + 1) for each in value)
    if depth == 0 and callable(value):
        return references.name_of(value)
    return references.not_repeatable(type(value).__name__)


def holds_not_repeatable(value: Any) -> bool:
    if isinstance(value, dict):
        return any(map(holds_not_repeatable, value.values()))
    if isinstance(value, list | tuple):
        return any(map(holds_not_repeatable, value))
    return references.is_not_repeatable(value)
