"""An MLP with its target network, its optimiser and its work space.

An off-policy update runs a dozen passes. They are therefore routines (see `jit`), which all the
algorithms share, and the helpers here only hand them a `Network`'s pointers.
"""

import math
from typing import Any, NamedTuple

from numba import types
from numba.np.numpy_support import carray
from numpy import float32

from paceline.kernels import adam, mlp
from paceline.kernels.jit import helper, routine
from paceline.kernels.off_policy.team import half
from paceline.kernels.parameters import GRADIENT, PARAMETERS, SECOND_MOMENT
from paceline.kernels.simd import INDEX, PANEL, POINTER, Pointer, Rows, at, filled, rows_at, total

TARGET, SECOND_GRADIENT, N_STORE_ROWS = range(SECOND_MOMENT + 1, SECOND_MOMENT + 4)
"""Further rows of the store: the target's weights, and the second half's gradient."""

_ADAM_EPSILON = 1e-8
_N_COLUMNS = mlp.ACTIVATION + 1
_TABLE = (types.CPointer(INDEX), INDEX)


class Network(NamedTuple):
    layers: mlp.Table
    store: Any
    """The array of a `ParameterStore` that holds only this network."""
    panels: Any


NETWORK = types.NamedTuple(
    (types.int64[:, ::1], types.float32[:, ::1], types.float32[:, ::1]), Network
)


@routine(types.void(*_TABLE, POINTER, POINTER))
def _forward(table: Any, n_layers: int, parameters: Pointer, panel: Pointer) -> None:
    mlp.forward(carray(table, (n_layers, _N_COLUMNS)), parameters, panel)


@routine(types.void(*_TABLE, POINTER, POINTER, INDEX, POINTER))
def _backward(
    table: Any, n_layers: int, parameters: Pointer, panel: Pointer, first_input: int, out: Pointer
) -> None:
    layers = carray(table, (n_layers, _N_COLUMNS))
    mlp.backward(layers, parameters, panel)
    mlp.backward_to_inputs(layers, parameters, panel, first_input, out)


@routine(types.void(*_TABLE, POINTER, POINTER, INDEX, INDEX))
def _add_gradients(
    table: Any, n_layers: int, gradient: Pointer, panels: Pointer, panel_size: int, n_panels: int
) -> None:
    mlp.add_gradients(carray(table, (n_layers, _N_COLUMNS)), gradient, panels, panel_size, n_panels)


@routine(types.float64(POINTER, INDEX, INDEX, INDEX, *[types.float64] * 4))
def _step(
    store: Pointer,
    size: int,
    first_row: int,
    stop_row: int,
    steps: float,
    learning_rate: float,
    gradient_scale: float,
    tau: float,
) -> float:
    start, stop = first_row * PANEL, stop_row * PANEL
    array = carray(store, (N_STORE_ROWS, size))
    adam.step(array, start, stop, steps, learning_rate, _ADAM_EPSILON, gradient_scale)
    weights, targets = rows_at(store, 0), rows_at(at(store, TARGET * size), 0)
    squares = filled(0.0)
    for row in range(first_row, stop_row):
        squares += weights[row] * weights[row]
        if tau > 0:
            targets[row] = float32(1 - tau) * targets[row] + float32(tau) * weights[row]
    return 0.0 if math.isfinite(total(squares)) else math.inf


ROUTINES = (_forward, _backward, _add_gradients, _step)


@helper
def store_row(network: Network, row: int) -> Pointer:
    return at(network.store, row * network.store.shape[1])


@helper
def _panel(network: Network, panel: int) -> Pointer:
    return at(network.panels, panel * network.panels.shape[1])


@helper
def set_inputs(network: Network, panel: int, first: int, rows: Rows, count: int) -> None:
    """Copy `count` rows to a panel's inputs, from the input `first` on."""
    inputs = rows_at(at(_panel(network, panel), network.layers[0, mlp.INPUT]), first)
    for row in range(count):
        inputs[row] = rows[row]


@helper
def outputs(network: Network, panel: int) -> Rows:
    last = len(network.layers) - 1
    return rows_at(at(_panel(network, panel), network.layers[last, mlp.VALUE]), 0)


@helper
def output_deltas(network: Network, panel: int) -> Rows:
    """The rows to which the loss writes ∂loss/∂output, before `backward`."""
    last = len(network.layers) - 1
    return rows_at(at(_panel(network, panel), network.layers[last, mlp.DELTA]), 0)


@helper
def forward(network: Network, panel: int, uses_target: bool) -> Rows:
    """Run the network or its target on a panel's inputs, and return the outputs."""
    parameters = store_row(network, TARGET if uses_target else PARAMETERS)
    _forward(network.layers.ctypes, len(network.layers), parameters, _panel(network, panel))
    return outputs(network, panel)


@helper
def backward_to_inputs(network: Network, panel: int, first_input: int, out: Pointer) -> None:
    """Do `backward`, and write ∂loss/∂input to `out`, a row for each input from `first_input`."""
    layers = network.layers
    parameters = at(network.store, 0)
    _backward(layers.ctypes, len(layers), parameters, _panel(network, panel), first_input, out)


@helper
def backward(network: Network, panel: int) -> None:
    backward_to_inputs(network, panel, network.layers[0, mlp.N_IN], _panel(network, panel))


@helper
def add_gradients(network: Network, panels: range, is_second_half: bool) -> None:
    """Add the weights' gradient over these panels to the store, after `backward` on each."""
    count = panels.stop - panels.start
    if count > 0:
        gradient = store_row(network, SECOND_GRADIENT if is_second_half else GRADIENT)
        layers, first = network.layers, _panel(network, panels.start)
        _add_gradients(layers.ctypes, len(layers), gradient, first, network.panels.shape[1], count)


@helper
def all_weights(network: Network) -> range:
    """The network's weights, as a range of the Rows of its store."""
    return range(network.store.shape[1] // PANEL)


@helper
def half_of_weights(network: Network, part: int) -> range:
    return half(part, network.store.shape[1] // PANEL)


@helper
def join_gradients(network: Network, weights: range) -> float:
    """Add the second half's gradient to the first's, and return the sum's squared norm."""
    first = rows_at(store_row(network, GRADIENT), 0)
    second = rows_at(at(network.store, SECOND_GRADIENT * network.store.shape[1]), 0)
    squares = filled(0.0)
    for row in weights:
        joined = first[row] + second[row]
        first[row], second[row] = joined, filled(0.0)
        squares += joined * joined
    return float(total(squares))


@helper
def step(
    network: Network,
    weights: range,
    steps: float,
    learning_rate: float,
    gradient_scale: float,
    tau: float,
) -> float:
    """Take Adam's step number `steps`, and then move the target: θ' ← (1 - τ) θ' + τ θ.

    Returns 0, or infinity if the weights have become too large to compute with.
    """
    store, size = at(network.store, 0), network.store.shape[1]
    return _step(  # type: ignore[no-any-return]
        store, size, weights.start, weights.stop, steps, learning_rate, gradient_scale, tau
    )
