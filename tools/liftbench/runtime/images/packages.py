"""Which version of a Python package an image holds, read from the name of its metadata folder."""

import re
from collections.abc import Iterable

_DEEPEST_PREFIX = 3
_METADATA = re.compile(r"-([^-]+)\.dist-info$")


def patterns(package: str) -> list[str]:
    """Globs from an image's root, for a shell or for `Path.glob`, that cover system and virtual environments."""
    name = re.sub(r"[^A-Za-z0-9]+", "_", package)
    folder = "".join(f"[{letter.lower()}{letter.upper()}]" if letter.isalpha() else letter for letter in name)
    # A `*` skips names such as .venv in a shell.
    prefixes = ("*/" * depth + last for depth in range(_DEEPEST_PREFIX) for last in ("*", ".venv"))
    return [f"{prefix}/lib/python3*/*-packages/{folder}-*.dist-info" for prefix in prefixes]


def version(folders: Iterable[str]) -> str | None:
    return next((found[1] for found in map(_METADATA.search, folders) if found), None)
