"""`paceline export`"""

from paceline.cli.flags import PathText
from paceline.cli.output import print_to_stderr


def export(run: PathText, file: PathText, /) -> None:
    """Export a trained policy as an ONNX model.

    The model includes the observation normaliser and the bounds of the actions.

    If the policy has a custom encoder, this imports and runs the encoder's code.

    Example: paceline export runs/cartpole policy.onnx

    Args:
        run: A run folder, or a policy file.
        file: The .onnx file to write.
    """
    from paceline.algorithms.table import load

    load(run).export(file)
    print_to_stderr(f"Wrote {file}")
