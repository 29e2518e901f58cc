"""Run a frozen policy's network on NumPy arrays."""

import torch

from paceline.envs.observations import Observed
from paceline.ppo.network import Floats
from paceline.ppo.policy import Policy
from paceline.ppo.torch.network import Network


class Inference:
    def __init__(self, policy: Policy, device: str = "cpu", *, is_training: bool = False) -> None:
        self._network = Network(policy.plan, policy.architecture).place(device).eval()
        if is_training:
            self._network.use_own_kernels()
        self._device = torch.device(device)
        self.load(policy)

    def load(self, policy: Policy) -> None:
        """Take the weights and the normaliser of a later policy of the same run."""
        self._network.set_weights(policy.weights)
        self._scaling = policy.scaling

    @torch.inference_mode()
    def run(self, observed: Observed, memories: Floats) -> tuple[Floats, Floats, Floats]:
        """The actor's outputs, the values and the following memories of n raw observations."""
        arrays = (self._scaling.apply(observed.vectors), observed.pixels, memories)
        vectors, pixels, states = (torch.from_numpy(each).to(self._device) for each in arrays)
        outputs, values, following = self._network(vectors, self._network.arrange(pixels), states)
        memories = memories if following is None else following.cpu().numpy()
        return outputs.cpu().numpy(), values.cpu().numpy(), memories
