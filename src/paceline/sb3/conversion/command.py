"""The work of `paceline convert`: tell the direction from the source, and write the files."""

import contextlib
import io
import pickle
from dataclasses import replace
from pathlib import Path
from typing import Any

from paceline.algorithms.table import load
from paceline.base.errors import InputError
from paceline.base.files import write_atomically
from paceline.base.sb3_zips import is_sb3_zip, with_zip_suffix_if_absent
from paceline.runs.folder import RunFolder
from paceline.runs.metrics import append_row
from paceline.sb3.conversion.hyperparameters import changed_settings
from paceline.sb3.conversion.reading import from_sb3
from paceline.sb3.conversion.writing import to_sb3
from paceline.training.agent import Agent, session_of
from paceline.training.bookkeeping import metrics_row
from paceline.training.output.run_writer import RunWriter

_NOT_IN_A_ZIP = {
    ("env_kwargs", "wrappers", "obs_keys", "frame_skip", "frame_stack"): (
        "In SB3, make the environment as these settings did: {}."
    ),
    ("clip_reward", "reward_scale", "double_q", "forget_share", "time_horizon", "vf_clip_loss"): (
        "The actions are the same, but further training in SB3 goes without {}."
    ),
}


def convert(
    source: Path, target: Path, vecnormalize: Path | None, env: Any, settings: dict[str, Any]
) -> list[str]:
    """Return the lines to tell the user."""
    source = with_zip_suffix_if_absent(source)
    paths = [each.resolve() for each in (source, target, vecnormalize) if each is not None]
    if len(set(paths)) < len(paths):
        raise InputError("The source, the target and --vecnormalize must be different files.")
    is_to_zip = target.suffix.lower() == ".zip"
    if is_to_zip and not is_sb3_zip(source):
        if settings:
            raise InputError(
                "--env-kwargs and --wrappers are for reading a zip. A policy has its own."
            )
        return _write_zip(load(source), target, vecnormalize, env)
    if source.is_dir() or (source.suffix.lower() == ".safetensors" and not is_sb3_zip(source)):
        raise InputError(
            f"A policy or a run converts only to SB3's model. Name a .zip for {source}."
        )
    is_to_folder = not target.suffix or target.is_dir()
    if not is_to_folder and target.suffix.lower() != ".safetensors":
        raise InputError(
            f"{target} is not a name to convert {source} to. A model of SB3's becomes a "
            ".safetensors file or a run folder, and those become a .zip."
        )
    if env is None and (is_to_folder or settings):
        raise InputError("A zip does not name its environment, which is needed here. Give --env.")
    with from_sb3(source, env, vecnormalize=vecnormalize, **settings) as agent:
        if is_to_folder:
            _write_run(agent, RunFolder(target))
        else:
            agent.save(target)
    lines = [f"Wrote {target}"]
    if vecnormalize is None:
        lines.append("If the model was trained with VecNormalize, convert it with --vecnormalize.")
    if env is None:
        lines.append("A zip does not name its environment, so give eval --env.")
    return lines


def _write_zip(agent: Agent, target: Path, vecnormalize: Path | None, env: Any) -> list[str]:
    if vecnormalize is not None and vecnormalize.suffix.lower() != ".pkl":
        raise InputError(f"--vecnormalize names the .pkl file to write, but it is {vecnormalize}.")
    model = to_sb3(agent, env)
    written = []
    with contextlib.closing(model.env):
        normalizer = model.get_vec_normalize_env()
        if normalizer is not None:
            written.append(vecnormalize or target.with_name(f"{target.stem}-vecnormalize.pkl"))
            write_atomically(written[0], pickle.dumps(normalizer))
        archive = io.BytesIO()
        model.save(archive)
        write_atomically(target, archive.getvalue())
    lines = [f"Wrote {' and '.join(map(str, [target, *written]))}"]
    if vecnormalize is not None and not written:
        lines.append("The policy normalises nothing, so it needs no VecNormalize.")
    session = session_of(agent)
    for names, sentence in _NOT_IN_A_ZIP.items():
        changed = changed_settings(session.settings, session.algorithm.schema, names)
        if changed:
            lines.append(sentence.format(", ".join(changed)))
    return lines


def _write_run(agent: Agent, folder: RunFolder) -> None:
    """The run has reached its budget, and goes on with `--resume` and more steps."""
    session = session_of(agent)
    start = session.saved(checkpoint=True)
    start = start._replace(config=replace(start.config, steps=agent.steps or None))
    with folder.locked() as claim:
        if folder.holds_files():
            raise InputError(f"{folder.path} already holds a run. Choose another folder.")
        RunWriter(folder, claim, start, None)
        if agent.steps:  # Reports and the viewer read the step count from the metrics.
            row = metrics_row(session.state, {}, []) | {"wall_s": 0.0, "steps_per_s": None}
            append_row(folder.metrics, row)
