"""Make any kind of environment, step it, and store what it returns in flat arrays.

A module imports only from the rows below its own:

- `rollout`, `timer`: the public `rollout` and `Timer`.
- `batch`, `rendering`: making the environments for training, and for videos.
- `make`, `policies`, `trajectory`: making an environment, and the input and output of `rollout`.
- `names`, `stepping/`: finding an environment by name, and stepping many for training.
- `adapters/`: other environment interfaces, presented as Gymnasium's.
- `results`: reading what `step` and `reset` return.
- `spaces/`: observations and actions as flat arrays.
- `errors`, `ram`, `goal1d`: these import nothing else from this package.

Importing the package only registers the Goal1D environments with Gymnasium.
"""

import gymnasium

_VARIANTS: dict[str, dict[str, int]] = {
    "": {},
    "Discrete": {"discrete": True},
    "Image": {"image_size": 20},
    "Memory": {"memory": True},
}

# Gymnasium loads no plugins, so a program that has not imported this package must name it in the
# id, as in `paceline.envs:paceline/Goal1D-v0`.
for _variant, _options in _VARIANTS.items():
    gymnasium.register(
        f"paceline/Goal1D{_variant}-v0",
        "paceline.envs.goal1d:Goal1D",
        reward_threshold=0.9,
        max_episode_steps=1000,
        kwargs=_options,
    )
