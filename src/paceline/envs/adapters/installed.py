"""Find the installed package that would register an id, without importing any."""

import importlib.metadata
import re
import sys
from pathlib import Path

_GYM_REQUIREMENT = re.compile(r"gym(nasium)?\s*($|[^\w\s.-])", re.IGNORECASE)
_ID = re.compile(r"([\w./-]{3,200}?)(-v\d+)?", re.ASCII)


def package_that_registers(env_id: str) -> str | None:
    """Search the source of the packages that need Gymnasium for a registration of this name.

    A package may compute the version or a suffix, as in `f"FetchReach{suffix}-v4"`.
    """
    match = _ID.fullmatch(env_id)
    if match is None:
        return None
    name = re.compile(rb"""["']%b(-v[\d{]|\{)""" % re.escape(match[1]).encode())
    for distribution in importlib.metadata.distributions():
        needs = [each for each in distribution.requires or () if "extra ==" not in each]
        if not any(map(_GYM_REQUIREMENT.match, needs)):
            continue
        for file in distribution.files or ():
            package = file.parts[0].removesuffix(".py")
            if file.suffix != ".py" or not package.isidentifier() or package in sys.modules:
                continue
            source = file.read_binary() if Path(file.locate()).exists() else b""
            if b"register(" in source and name.search(source):
                return package
    return None
