"""Hypothesis strategies for every kind of fixed-size space."""

from collections import OrderedDict

import numpy as np
from gymnasium import spaces
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes

_sizes = st.integers(1, 4)
_starts = st.integers(-3, 3)


@st.composite
def _boxes(draw):
    dtype = draw(st.sampled_from([np.float32, np.float64, np.int32, np.uint8]))
    floats = [(-1, 1), (0.1, 0.3), (-np.inf, np.inf), (2, np.inf)]
    low, high = draw(st.sampled_from(floats if np.dtype(dtype).kind == "f" else [(0, 1), (2, 9)]))
    return spaces.Box(low, high, draw(array_shapes(min_dims=0, max_dims=3, max_side=3)), dtype)


@st.composite
def _multi_discretes(draw):
    shape = draw(array_shapes(max_dims=2, max_side=3))
    size = int(np.prod(shape))
    counts, starts = (
        draw(st.lists(each, min_size=size, max_size=size)) for each in (_sizes, _starts)
    )
    return spaces.MultiDiscrete(np.reshape(counts, shape), start=np.reshape(starts, shape))


any_space = st.recursive(
    _boxes()
    | _multi_discretes()
    | st.builds(spaces.Discrete, _sizes, start=_starts)
    | st.builds(spaces.MultiBinary, _sizes | array_shapes(max_dims=2, max_side=3)),
    lambda inner: (
        st.lists(inner, min_size=1, max_size=3).map(spaces.Tuple)
        | st.dictionaries(st.text("abc", min_size=1, max_size=2), inner, min_size=1, max_size=3)
        .map(OrderedDict)
        .map(spaces.Dict)
    ),
    max_leaves=5,
)
