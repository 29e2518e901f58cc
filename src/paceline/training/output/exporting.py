"""Write an agent's policies as ONNX models."""

from pathlib import Path

from paceline.base.errors import InputError, require_extra
from paceline.base.files import write_atomically
from paceline.base.paths import slug
from paceline.base.text import printable
from paceline.networks.policy import Policy
from paceline.training.team_state import RunState, TeamState, state_for


def export_models(
    state: RunState, env_label: str, file: Path, agent: object, for_unity: bool
) -> dict[Path, Policy]:
    """Write the policy that `agent` stands for, or else each of several. Return each file's."""
    if file.suffix.lower() != ".onnx" or file.is_dir():
        raise InputError(f"A model's name must be a file's, ending in .onnx. It is {file}.")
    if isinstance(state, TeamState) and agent is None and len(state.names_with_networks()) > 1:
        files = _file_of_each(state.names_with_networks(), file)
        states = {path: state.states[name] for name, path in files.items()}
    else:
        states = {file: state_for(state, agent)}
    require_extra("Exporting", "onnx", "onnx")
    from paceline.networks.onnx.model import onnx_model
    from paceline.networks.onnx.unity import unity_model

    metadata = {"env": printable(env_label), "steps": str(state.steps)}
    for path, own in states.items():
        if for_unity:
            write_atomically(path, unity_model(own.policy, metadata))
        else:
            write_atomically(path, onnx_model(own.policy, own.is_masked, metadata))
    return {path: own.policy for path, own in states.items()}


def _file_of_each(names: list[str], file: Path) -> dict[str, Path]:
    """`team.onnx` gives `team-speaker.onnx`. Names that would share a file are numbered."""
    endings = [slug(name, 60) for name in names]
    if len({ending.casefold() for ending in endings}) < len(names):
        endings = [f"{number}-{ending}" for number, ending in enumerate(endings, 1)]
    return {
        name: file.with_stem(f"{file.stem}-{ending}")
        for name, ending in zip(names, endings, strict=True)
    }
