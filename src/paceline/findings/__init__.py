"""Rules that read a time account, and say why the program is slow and how to fix it.

A rule is a pure function of the account. It stays silent when in doubt, because a wrong finding
does more harm than a missing one.
"""

from paceline.findings.rules import diagnose

__all__ = ["diagnose"]
