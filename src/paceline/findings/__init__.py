"""Pure rules from a time account to advice. A wrong finding does more harm than a missing one."""

from paceline.findings.rules import diagnose

__all__ = ["diagnose"]
