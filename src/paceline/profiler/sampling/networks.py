"""Note the size and the precision of the PyTorch modules that samples find running."""

import sys
from types import FrameType
from typing import Any, NamedTuple

from paceline.timing.data.evidence import Networks

_MAX_MODULES = 64

# These two are rough figures for one core. Only their product matters.
_OVERHEAD_PER_PARAMETER_TENSOR_S = 10e-6
_FLOPS_PER_S = 5e10

_MIN_ROWS = 8
"""A smaller batch takes as long as this one, because reading the weights dominates."""
_POSITIONS_PER_IMAGE = 100
"""Roughly how often a convolution uses each of its weights for one image."""


class _ForwardCost(NamedTuple):
    """An estimate of the time of one forward pass of a module."""

    overhead_s: float
    arithmetic_per_row_s: float


class NetworkObserver:
    def __init__(self) -> None:
        self.networks: Networks | None = None
        self.torch_threads = 1
        self._costs_by_module_id: dict[int, _ForwardCost] = {}
        self._parameter_ids: set[int] = set()
        self._observations = 0

    def observe(self, frame: FrameType | None) -> None:
        """Record the outermost PyTorch module that is running on a stack, if there is one."""
        call = _outermost_module_call(frame)
        torch = sys.modules.get("torch")
        if call is None or torch is None:
            return
        self.torch_threads = torch.get_num_threads()
        variables = call.f_locals
        module = variables["self"]
        if id(module) not in self._costs_by_module_id:
            if len(self._costs_by_module_id) >= _MAX_MODULES:
                return
            parameters = [p for p in module.parameters() if not torch.nn.parameter.is_lazy(p)]
            self._count_parameters(parameters, torch)
            self._costs_by_module_id[id(module)] = _forward_cost(parameters)
        overhead_s, per_row_s = self._costs_by_module_id[id(module)]
        if self.networks is None or not overhead_s:
            return
        inputs = (each for each in variables["args"] if isinstance(each, torch.Tensor))
        rows = max([_MIN_ROWS, *(tensor.shape[:-1].numel() for tensor in inputs)])
        share = 1 - overhead_s / (overhead_s + rows * per_row_s)
        self._observations += 1
        mean = self.networks.arithmetic_share
        self.networks.arithmetic_share = mean + (share - mean) / self._observations

    def _count_parameters(self, parameters: list[Any], torch: Any) -> None:
        """Add to the totals, but count a tensor that several modules share only once."""
        for parameter in parameters:
            if id(parameter) in self._parameter_ids:
                continue
            self._parameter_ids.add(id(parameter))
            if self.networks is None:
                self.networks = Networks()
            self.networks.parameters += parameter.numel()
            if parameter.dtype == torch.float64:
                self.networks.float64_parameters += parameter.numel()


def _outermost_module_call(frame: FrameType | None) -> FrameType | None:
    call = None
    while frame is not None:
        if frame.f_code.co_qualname == "Module._call_impl":
            call = frame
        frame = frame.f_back
    return call


def _forward_cost(parameters: list[Any]) -> _ForwardCost:
    flops = 0
    for parameter in parameters:
        uses = _POSITIONS_PER_IMAGE if parameter.ndim > 2 else 1
        flops += 2 * parameter.numel() * uses  # Each use is a multiplication and an addition.
    return _ForwardCost(_OVERHEAD_PER_PARAMETER_TENSOR_S * len(parameters), flops / _FLOPS_PER_S)
