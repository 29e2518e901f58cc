"""`paceline export`"""

from paceline.cli.flags import PathText
from paceline.cli.output import print_to_stderr


def export(
    run: PathText, file: PathText, /, *, agent: str | None = None, unity: bool = False
) -> None:
    """Export a trained policy as an ONNX model.

    The model includes the observation normaliser and the bounds of the actions.

    If the policy has a custom encoder, this imports and runs the encoder's code.

    Example: paceline export runs/cartpole policy.onnx

    Args:
        run: A run folder, or a policy file.
        file: The .onnx file to write. Several policies get a file each, with their names added.
        agent: Export only this agent's policy, or the policy of this name.
        unity: Write a model for the Behavior Parameters of an ML-Agents agent in Unity.
    """
    from paceline.algorithms.table import load
    from paceline.base.paths import as_path
    from paceline.training.agent import session_of
    from paceline.training.output.exporting import export_models

    session = session_of(load(run))
    target = as_path(file, "path")
    written = export_models(session.state, session.source.label, target, agent, unity)
    for path, policy in written.items():
        print_to_stderr(f"Wrote {path}")
        if unity:
            from paceline.networks.onnx.unity import describe_agent

            print_to_stderr(describe_agent(policy))
