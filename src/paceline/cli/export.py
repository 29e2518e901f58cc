"""`paceline export`"""

from paceline.cli.flags import PathText
from paceline.cli.output import print_to_stderr


def export(run: PathText, file: PathText, /, *, agent: str | None = None) -> None:
    """Export a trained policy as an ONNX model.

    The model includes the observation normaliser and the bounds of the actions.

    If the policy has a custom encoder, this imports and runs the encoder's code.

    Example: paceline export runs/cartpole policy.onnx

    Args:
        run: A run folder, or a policy file.
        file: The .onnx file to write. Several policies get a file each, with their names added.
        agent: Export only this agent's policy, or the policy of this name.
    """
    from paceline.algorithms.table import load
    from paceline.base.paths import as_path
    from paceline.training.agent import session_of
    from paceline.training.output.exporting import export_models

    session = session_of(load(run))
    for path in export_models(session.state, session.source.label, as_path(file, "path"), agent):
        print_to_stderr(f"Wrote {path}")
