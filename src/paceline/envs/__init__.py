"""Turn any environment into flat arrays."""

import gymnasium

_VARIANTS: dict[str, dict[str, int]] = {
    "": {},
    "Discrete": {"discrete": True},
    "Image": {"image_size": 20},
    "Memory": {"memory": True},
}

# Gymnasium loads no plugins, so elsewhere the ids are `paceline.envs:paceline/Goal1D-v0` and so on.
for _variant, _options in _VARIANTS.items():
    gymnasium.register(
        f"paceline/Goal1D{_variant}-v0",
        "paceline.envs.goal1d:Goal1D",
        reward_threshold=0.9,
        max_episode_steps=1000,
        kwargs=_options,
    )
