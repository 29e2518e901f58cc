"""The algorithms, with a folder for each."""

from paceline.algorithms.table import all_schemas
from paceline.settings.schema import schema_sources

schema_sources.append(all_schemas)
