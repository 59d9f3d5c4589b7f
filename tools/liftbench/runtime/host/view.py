"""The machine as a host-mode command sees it: all of its own folders, and a scratch folder at the task's paths."""

import re
from collections.abc import Collection, Iterator
from pathlib import Path

SYSTEM = re.compile(r"s?bin|boot|dev|etc|home|lib(32|64|x32)?|media|mnt|opt|proc|root|run|srv|sys|usr|var")
"""What an image has at its top that the machine's own folders stand in for."""


def mount_arguments(root: Path, private: Collection[Path]) -> list[str]:
    """Bubblewrap's arguments. The `private` paths, and any new one at the top, are in `root` and not on the host."""
    for path in private:
        (root / path.relative_to("/")).parent.mkdir(parents=True, exist_ok=True)
    return ["--bind", str(root), "/", *_host_entries(Path("/"), root, private)]


def _host_entries(folder: Path, root: Path, private: Collection[Path]) -> Iterator[str]:
    for entry in sorted(folder.iterdir()):
        if entry in private:
            continue
        if any(path.is_relative_to(entry) for path in private):
            if entry.is_dir():
                yield from _host_entries(entry, root, private)
        elif entry.is_symlink():
            (root / entry.relative_to("/")).symlink_to(entry.readlink())
        else:
            yield from ("--dev-bind-try", str(entry), str(entry))
