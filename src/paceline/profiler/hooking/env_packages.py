"""Note the installed packages that define environments. Their code counts as the user's."""

_LEARNING_LIBRARIES = frozenset(
    {"paceline", "stable_baselines3", "sb3_contrib", "sbx", "rl_zoo3", "torchrl", "tianshou", "ray"}
)
"""These define environments too, but nearly all of their code does something else."""
_INTERFACE_LIBRARIES = frozenset({"gymnasium", "gym", "pettingzoo", "dm_env"})
"""These have their environments in subpackages, beside those of `_INTERFACE_PARTS`."""
_INTERFACE_PARTS = frozenset(
    {"core", "utils", "wrappers", "vector", "spaces", "experimental", "_environment"}
)

prefixes: tuple[str, ...] = ()
"""The name of each of those packages, followed by a dot."""


def note_class(cls: type) -> None:
    """Note the package of a subclass of an environment, unless the class only wraps others."""
    global prefixes
    package, *inner = str(cls.__module__).split(".")
    names = [ancestor.__name__ for ancestor in cls.__mro__]
    if package in _LEARNING_LIBRARIES or any(name.endswith("Wrapper") for name in names):
        return
    if package in _INTERFACE_LIBRARIES:
        if not inner or inner[0] in _INTERFACE_PARTS:
            return
        package = f"{package}.{inner[0]}"
    if f"{package}." not in prefixes:
        prefixes = (*prefixes, f"{package}.")
