"""Note the size and the precision of the PyTorch modules that are seen to run."""

import sys
from types import FrameType
from typing import Any, NamedTuple

from paceline.timing.evidence import Networks

_MAX_MODULES = 64
# Rough figures for one core. Only their ratio matters.
_CALL_S, _FLOPS = 10e-6, 5e10
_LEAST_ROWS = 8  # For fewer, reading the weights takes as long.


class _Module(NamedTuple):
    overhead_s: float
    row_s: float
    """The arithmetic for one row of a batch."""


class NetworkSpotter:
    def __init__(self) -> None:
        self.networks: Networks | None = None
        self.torch_threads = 1
        self._modules: dict[int, _Module] = {}
        self._parameters: set[int] = set()
        self._looks = 0

    def look(self, frame: FrameType | None) -> None:
        """Take in the outermost module on a stack."""
        call = None
        while frame is not None:
            call = frame if frame.f_code.co_qualname == "Module._call_impl" else call
            frame = frame.f_back
        if call is None or (torch := sys.modules.get("torch")) is None:
            return
        self.torch_threads, variables = torch.get_num_threads(), call.f_locals
        if id(module := variables["self"]) not in self._modules:
            if len(self._modules) >= _MAX_MODULES:
                return
            self._modules[id(module)] = self._add(module, torch)
        overhead_s, row_s = self._modules[id(module)]
        if self.networks is not None and overhead_s:
            given = (each for each in variables["args"] if isinstance(each, torch.Tensor))
            rows = max([_LEAST_ROWS, *(each.shape[:-1].numel() for each in given)])
            self._looks += 1
            change = 1 - overhead_s / (overhead_s + rows * row_s) - self.networks.arithmetic_share
            self.networks.arithmetic_share += change / self._looks

    def _add(self, module: Any, torch: Any) -> _Module:
        own = [each for each in module.parameters() if not torch.nn.parameter.is_lazy(each)]
        for each in own:
            if id(each) not in self._parameters:
                self._parameters.add(id(each))
                self.networks = self.networks or Networks()
                self.networks.parameters += each.numel()
                self.networks.float64_parameters += each.numel() * (each.dtype == torch.float64)
        # A convolution's weights are used at every position of an image.
        flops = sum(2 * each.numel() * (100 if each.ndim > 2 else 1) for each in own)
        return _Module(_CALL_S * len(own), flops / _FLOPS)
