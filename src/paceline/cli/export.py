"""`paceline export`"""

from paceline.cli.flags import PathText
from paceline.cli.output import complain


def export(run: PathText, file: PathText, /) -> None:
    """Write a trained policy as an ONNX model, with its normaliser and action bounds.

    If the policy has an encoder of your own, this imports and runs it.

    Example: paceline export runs/cartpole policy.onnx

    Args:
        run: A run folder, or a policy file.
        file: The .onnx file to write.
    """
    from paceline.ppo.agent import PPO

    PPO.load(run).export(file)
    complain(f"Wrote {file}")
