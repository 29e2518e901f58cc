"""Tell whether two descriptions of spaces are the same, and say where they differ."""

import hashlib

from paceline.base.errors import short_repr
from paceline.envs.spaces.layout import ROLES, Leaf, Spaces, format_path, leaves


def differences(saved: Spaces, found: Spaces) -> list[str]:
    """List each leaf in which the spaces differ. The order of keys and the dtypes do not count."""
    lines = []
    has_states = saved.state is not None and found.state is not None
    for role in (*ROLES, "state") if has_states else ROLES:
        saved_leaves = dict(leaves(getattr(saved, role)))
        found_leaves = dict(leaves(getattr(found, role)))
        for path in saved_leaves | found_leaves:
            before, after = saved_leaves.get(path), found_leaves.get(path)
            if _comparison_key(before) != _comparison_key(after):
                name = format_path(role, path)
                lines.append(f"{name} was {_format_leaf(before)} and is now {_format_leaf(after)}")
    return lines


def fingerprint(spaces: Spaces) -> str:
    """Return a text that is the same for spaces without `differences`. It leaves out the state."""
    keys = [
        repr((role, path, _comparison_key(leaf)))
        for role in ROLES
        for path, leaf in leaves(getattr(spaces, role))
    ]
    return hashlib.sha256("".join(sorted(keys)).encode()).hexdigest()[:16]


def _comparison_key(leaf: Leaf | None) -> object:
    """Return what two leaves must share to count as the same space.

    Bounds are rounded to six digits, so that they agree between float32 and float64.
    """
    if leaf is None:
        return None
    bounds = [None if each is None else float(f"{each:.6g}") for each in leaf.low + leaf.high]
    return leaf.kind, leaf.shape, leaf.is_image, bounds


def _format_leaf(leaf: Leaf | None) -> str:
    if leaf is None:
        return "absent"
    if leaf.kind == "choice" and not leaf.shape:
        start = f", start={leaf.starts[0]}" if leaf.starts[0] else ""
        return f"Discrete({leaf.options[0]}{start})"
    class_names = {"box": "Box", "choice": "MultiDiscrete", "binary": "MultiBinary"}
    name = "an image " if leaf.is_image else class_names[leaf.kind]
    if not leaf.low:
        return f"{name}{leaf.shape}"
    return f"{name}{leaf.shape} from {_format_bounds(leaf.low)} to {_format_bounds(leaf.high)}"


def _format_bounds(bounds: tuple[int | float | None, ...]) -> str:
    """Show a single number if every element has the same bound."""
    return short_repr(bounds[0] if len(set(bounds)) == 1 else bounds)
