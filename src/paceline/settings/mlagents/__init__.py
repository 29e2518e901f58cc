"""Read ML-Agents trainer files. Each key is translated, reported as unused, or refused."""

from paceline.settings.mlagents.layouts import is_trainer_file
from paceline.settings.mlagents.translation import RECIPE, translate

__all__ = ["RECIPE", "is_trainer_file", "translate"]
