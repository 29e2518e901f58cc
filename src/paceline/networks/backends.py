"""Which specs each back end can run. Asking imports neither Numba, PyTorch nor ONNX."""

from dataclasses import dataclass

from paceline.base.errors import InputError
from paceline.networks.spec import (
    CategoricalHead,
    DeterministicHead,
    GaussianHead,
    Head,
    NetworkSpec,
    QHead,
    SquashedGaussianHead,
    ValueHead,
)


@dataclass(frozen=True)
class Backend:
    name: str
    heads: tuple[type[Head], ...]
    """The kinds of head that it can act with or evaluate."""
    runs_extractors: bool

    def unsupported_part(self, spec: NetworkSpec) -> str | None:
        """Name the first part of `spec` that this back end cannot run, or return None."""
        for mlp in spec.mlps.values():
            for head in mlp.heads:
                if type(head) not in self.heads:
                    return f"a {type(head).__name__}"
        if spec.extractor is not None and not self.runs_extractors:
            return spec.extractor.description
        return None

    def supports(self, spec: NetworkSpec) -> bool:
        return self.unsupported_part(spec) is None

    def require(self, spec: NetworkSpec) -> None:
        part = self.unsupported_part(spec)
        if part is not None:
            raise InputError(f"The {self.name} back end cannot run a network with {part}.")


_ACTOR_CRITIC_HEADS = (CategoricalHead, GaussianHead, ValueHead)
OFF_POLICY_HEADS = (SquashedGaussianHead, DeterministicHead, QHead)
_ALL_HEADS = (*_ACTOR_CRITIC_HEADS, *OFF_POLICY_HEADS)

NUMPY = Backend("NumPy", _ALL_HEADS, runs_extractors=False)
"""`Policy.forward`, which `predict` uses where it can."""
FUSED = Backend("fused", _ALL_HEADS, runs_extractors=False)
"""The compiled kernels."""
TORCH = Backend("PyTorch", _ACTOR_CRITIC_HEADS, runs_extractors=True)
ONNX = Backend("ONNX", _ALL_HEADS, runs_extractors=True)
