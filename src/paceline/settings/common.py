"""The settings that every algorithm has. The defaults are SB3's."""

from dataclasses import dataclass, replace
from typing import Any, Final, Self

from paceline.settings import structures
from paceline.settings.fields import Group, fields_of, setting
from paceline.settings.unity import parameters
from paceline.settings.values import boolean, choice, count, optional, or_word, real
from paceline.settings.wrappers import Wrapper, wrapper_list

_positive = real(0, above=True)
_limit = real(0, above=True, infinite=True)
AUTO: Final = "auto"
DEFAULT_LIMIT = 10.0
"""SB3 clips normalised observations and rewards to this distance from 0."""


# Each method that `dataclass` generates costs every command time as it starts.
@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Settings:
    """The settings of a run, parsed and checked. Each algorithm adds its own in a subclass."""

    # fmt: off
    n_envs: int = setting(1, count(1, 65_536), Group.ENVIRONMENT,
        "The number of copies of the environment.")
    env_kwargs: dict[str, Any] = setting(None, structures.keywords, Group.ENVIRONMENT,
        "Keyword arguments for making the environment, such as '{g: 9.81}'.")
    env_parameters: dict[str, Any] = setting(None, parameters.env_parameters, Group.ENVIRONMENT,
        "Numbers, samplers and curricula for the environment, such as '{mass: 2}'. They are "
        "written as ML-Agents' environment_parameters are.")
    max_episode_steps: int | None = setting(None, optional(count()), Group.ENVIRONMENT,
        "A time limit in simulator steps. It replaces a registered environment's own.")
    wrappers: tuple[Wrapper, ...] = setting(None, wrapper_list, Group.ENVIRONMENT,
        "Wrappers for each environment, innermost first. An item is module:name, or "
        "'module:name: {argument: value}'.")
    obs_keys: list[str] = setting(None, structures.names, Group.ENVIRONMENT,
        "Keep only these keys of a Dict observation, such as image,direction.")
    vectorized: bool = setting(False, boolean, Group.ENVIRONMENT,
        "Train on the vector environment that is registered for the id, in place of n_envs copies.")
    frame_skip: int = setting(1, count(), Group.ENVIRONMENT,
        "Repeat each action for this many simulator steps, and sum their rewards.")
    frame_stack: int = setting(1, count(1, 1024), Group.ENVIRONMENT,
        "Show the policy this many of the latest observations.")
    normalize_obs: bool = setting(False, boolean, Group.ENVIRONMENT,
        "Standardise observations by their running mean and variance, then clip them.")
    clip_obs: float = setting(DEFAULT_LIMIT, _limit, Group.ENVIRONMENT,
        "With normalize_obs, clip observations to within this distance of 0.")
    normalize_reward: bool = setting(False, boolean, Group.ENVIRONMENT,
        "Divide rewards by the running standard deviation of the discounted return, then clip "
        "them.")
    reward_limit: float = setting(DEFAULT_LIMIT, _limit, Group.ENVIRONMENT,
        "With normalize_reward, clip rewards to within this distance of 0. VecNormalize calls this "
        "clip_reward.")
    clip_reward: bool = setting(False, boolean, Group.ENVIRONMENT,
        "Learn from rewards clipped to the range -1 to 1. Reported returns stay raw.")
    reward_scale: float = setting(1.0, _positive, Group.ENVIRONMENT,
        "Learn from rewards multiplied by this factor, after any clipping.")

    seed: int | None = setting(None, optional(count(0)), Group.ROLLOUTS,
        "The seed of the weights, actions, minibatches and environments. With none, a seed is "
        "drawn and recorded.")

    sticky_actions: float = setting(0.0, real(0, 1), Group.ATARI,
        "The probability that a frame repeats the previous action. Gymnasium's v5 games use 0.25.")
    terminal_on_life_loss: bool = setting(True, boolean, Group.ATARI,
        "Treat a lost life as terminal in learning. The game and its score go on.")
    noop_max: int = setting(30, count(0, 10_000), Group.ATARI,
        "Start each game with a random number of no-op frames, up to this many.")
    fire_on_reset: bool = setting(True, boolean, Group.ATARI,
        "Press FIRE when a game starts, and under the protocol sb3 after each lost life too.")
    atari_protocol: str = setting("sb3", choice("sb3", "ale"), Group.ATARI,
        "How a game starts. sb3 waits and then presses FIRE, as the published wrappers do. ale "
        "presses FIRE and then waits, as ale-py does by itself.")

    eval_every: int | None = setting(None, optional(count()), Group.LOGGING,
        "Evaluate at this interval of steps and at the end of training, and keep the best policy.")
    eval_episodes: int = setting(10, count(), Group.LOGGING,
        "The number of episodes in each evaluation.")
    eval_env: Any = setting(None, structures.environment, Group.LOGGING,
        "The environment to evaluate in. With none, it is a new copy of the training environment.")
    save_every: int | None = setting(None, optional(count()), Group.LOGGING,
        "Save a numbered policy at this interval of steps.")
    log_info: list[str] = setting(None, structures.names, Group.LOGGING,
        "Keys of the environment's info to average over each rollout and log, such as drag,lift. "
        "a.b reaches into a nested dict.")

    learner: str = setting("auto", choice("auto", "fused", "torch"), Group.COMPUTE,
        "fused trains MLPs on the CPU with compiled kernels, and torch, which only PPO has, trains "
        "any network. auto takes fused where it can.")
    device: str = setting("auto", structures.device, Group.COMPUTE,
        "cpu, cuda, cuda:N or mps. A GPU needs the torch learner, and auto uses one only for "
        "images.")
    dtype: str = setting("float32", choice("float32", "float64"), Group.COMPUTE,
        "The precision of the update. float64 needs the torch learner.")
    threads: int | None = setting("auto", optional(count(), "auto"), Group.COMPUTE,
        "The number of compute threads. auto takes more than 1 only where updates are large enough "
        "to gain. The fused learner uses up to 2.")
    workers: int | str = setting(0, or_word(count(0, 1024), AUTO), Group.COMPUTE,
        "The number of processes to spread the environments over. 0 keeps them in this process, "
        "and auto takes one for each core if a step is slow enough to gain.")
    overlap: bool = setting(False, boolean, Group.COMPUTE,
        "Let workers go on stepping during an update, with the policy from before it.")
    step_timeout: float | None = setting(None, optional(_positive), Group.COMPUTE,
        "With workers, stop training if a step or a reset takes more than this many seconds.")
    # fmt: on

    @property
    def n_workers(self) -> int:
        """The number of worker processes, or with `auto` the least. `overlap` implies one."""
        if isinstance(self.workers, str):
            return int(self.overlap or self.step_timeout is not None)
        return max(self.workers, int(self.overlap))

    @property
    def learner_count(self) -> int:
        """The number of processes that share each update."""
        return 1

    @property
    def steps_between_updates(self) -> int:
        """The number of steps, over all environments, that workers take without waiting."""
        return self.n_envs

    @property
    def grids_are_images(self) -> bool:
        """Whether a grid that is too small to be an image is to be convolved all the same."""
        return False

    @property
    def critic_only_keys(self) -> list[str]:
        """The keys of the observation that the actor is not to see."""
        return []

    @property
    def reads_state(self) -> bool:
        """Whether training needs the `state()` of a multi-agent environment."""
        return False

    def check(self) -> None:
        """Raise for an algorithm's settings that cannot work, before any environment is made.

        It may import the functions that settings name. The common settings need no such check.
        """

    def for_envs(self, n_envs: int, rollout_size: int | None) -> Self:
        """Adapt the settings to the number of environments, once those are open.

        `rollout_size` is given only by an ML-Agents file. It counts steps over all environments.
        """
        return self.with_n_envs(n_envs)

    def for_agents(self, n_envs: int, n_agents: int, rollout_size: int | None) -> Self:
        """Do the same for multi-agent environments, which each begin with `n_agents`."""
        return replace(self, n_envs=n_envs)

    def for_policy(self, label: str) -> Self:
        """The settings of the policy that a group of agents with this label shares."""
        return self

    def with_n_envs(self, n_envs: int) -> Self:
        """The settings that a run with this many environments stores. This gives no warning."""
        return replace(self, n_envs=n_envs)


def _names_in(group: Group) -> tuple[str, ...]:
    return tuple(name for name, field in fields_of(Settings).items() if field.group == group)


UNNAMED_ATARI_PROTOCOL: Final = "ale"
"""The protocol of a stored run, policy or suite that does not name one."""
ATARI_SETTINGS = _names_in(Group.ATARI)
LOGGING_SETTINGS = _names_in(Group.LOGGING)
"""The settings for evaluation and logging, which change nothing that is learned."""
