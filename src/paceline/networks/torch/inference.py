"""Run a frozen policy's network on NumPy arrays."""

import torch

from paceline.envs.spaces.observations import FlatObservation
from paceline.envs.spaces.plan import SpacePlan
from paceline.networks.normalizer import Scaling
from paceline.networks.spec import Floats, NetworkSpec, Weights
from paceline.networks.torch.network import Network
from paceline.networks.torch.transfer import upload


class Inference:
    """A network without gradients. Call `load` before `run`.

    `is_training` says that it will collect rollouts, for which compiling kernels pays.
    """

    def __init__(
        self, plan: SpacePlan, spec: NetworkSpec, device: str = "cpu", *, is_training: bool = False
    ) -> None:
        self._network = Network(plan, spec).move_to(device).eval()
        if is_training:
            self._network.use_own_kernels()
        self._device = torch.device(device)
        self._scaling: Scaling

    def load(self, weights: Weights, scaling: Scaling) -> None:
        self._network.set_weights(weights)
        self._scaling = scaling

    @torch.inference_mode()
    def run(
        self, observed: FlatObservation, hidden_states: Floats
    ) -> tuple[Floats, Floats, Floats]:
        """Normalise the observations, and return the actor's outputs, values and next states."""
        arrays = (self._scaling.apply(observed.vectors), observed.pixels, hidden_states)
        vectors, pixels, states = (upload(each, self._device) for each in arrays)
        outputs, values, next_states = self._network(vectors, self._network.arrange(pixels), states)
        if next_states is not None:
            hidden_states = next_states.cpu().numpy()
        return outputs.cpu().numpy(), values.cpu().numpy(), hidden_states
