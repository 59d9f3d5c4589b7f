"""Transfers as bash commands, for providers that have no way to files but a sandbox's own `tar`.

Each exits with 2 or more on failure; 1 only says that a file changed while it was read.
"""

from shlex import quote


def pack_command(path: str, archive: str) -> str:
    """Its first member is what `path` leads to."""
    return f'p=$(realpath -e -- {quote(path)}) || exit 2; tar -cf {quote(archive)} -C "${{p%/*}}/" -- "${{p##*/}}"'


def unpack_command(folder: str, archive: str) -> str:
    return f"mkdir -p -- {quote(folder)} || exit 2; tar -xof {quote(archive)} -C {quote(folder)}"
