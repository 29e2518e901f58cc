"""Bring the `info` of a vector environment into one form, which is Gymnasium's dict of arrays.

The other form is a list with a dict for each environment, as `DictInfoToList` and SB3 give.
"""

import numbers
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from paceline.base.errors import short_repr
from paceline.envs.errors import MalformedResultError


def as_dict_of_arrays(info: Any, n_envs: int) -> Mapping[str, Any]:
    """Return a vector's `info` in Gymnasium's layout, whichever form it has."""
    if isinstance(info, (dict, Mapping)):  # The check for a dict is much quicker.
        return info
    is_list = isinstance(info, list | tuple | np.ndarray) and len(info) == n_envs
    if not is_list or not all(isinstance(each, Mapping) for each in info):
        raise MalformedResultError(
            f"info is {short_repr(info)}, but must be a dict, or a list of {n_envs} dicts"
        )
    return merge_infos(info)


def merge_infos(infos: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
    """Convert a dict for each environment to Gymnasium's layout.

    There `key` holds an array of values, and `_key` says which environments gave one. Anything but
    numbers goes into an array of objects, because infos may hold arrays of unequal length.
    """
    merged = {}
    for key in dict.fromkeys(key for info in infos for key in info):
        values = [info.get(key, 0) for info in infos]
        if key != "final_obs" and all(
            isinstance(each, numbers.Number | np.bool_) for each in values
        ):
            merged[key] = np.array(values)
        else:
            merged[key] = np.fromiter((info.get(key) for info in infos), object)
        merged[f"_{key}"] = np.array([key in info for info in infos])
    return merged
