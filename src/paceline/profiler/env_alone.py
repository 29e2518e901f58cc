"""Profile an environment by itself, under random legal actions."""

import contextlib
import shlex
from pathlib import Path

from paceline.base.paths import as_path
from paceline.envs.make import EnvSource
from paceline.envs.random_play import RandomPlayer, random_player
from paceline.findings import diagnose
from paceline.profiler.block import profile
from paceline.runs.folder import RunFolder
from paceline.runs.profile import write_profile

_UNPROFILED_SHARE = 0.25
"""This share of the time measures the ceiling, without the profiler's overhead."""


def profile_env(source: EnvSource, out: str | Path | None, seconds: float) -> RunFolder:
    """Play for `seconds`, and return the folder that has the profile."""
    folder = None if out is None else RunFolder(as_path(out, "out"))
    here = Path.cwd()  # Making the environment may change the working directory.
    with contextlib.closing(random_player(source)) as player:
        player.play(0)  # The first step may load something, or show that the code is broken.
        if folder is None:
            with contextlib.chdir(here):
                folder = RunFolder.create_under(Path("runs"), f"profile-{source.label}")
        try:
            with profile(folder.home) as account:
                profiled_rate = _steps_per_s(player, (1 - _UNPROFILED_SHARE) * seconds)
            unprofiled_rate = _steps_per_s(player, _UNPROFILED_SHARE * seconds)
        except KeyboardInterrupt as interrupt:
            path = shlex.quote(str(folder.path))
            interrupt.add_note(f"See the profile so far with: paceline report {path}")
            raise
    account.ceiling_steps_per_s = max(profiled_rate, unprofiled_rate)
    account.findings = diagnose(account)
    write_profile(folder.profile, account)
    return folder


def _steps_per_s(player: RandomPlayer, seconds: float) -> float:
    """Play, and count only the time in the environment."""
    steps, env_s = player.play(seconds)
    return steps / env_s
