"""Reads the files of a folder that an agent could write to: no link is followed, and no special file opened."""

import codecs
import os
import stat
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any

from pydantic_core import from_json

from liftbench.files import MAX_INPUT_BYTES, digest_bytes

MAX_ENTRIES = 1000
MALFORMED = (ValueError, TypeError, LookupError, AttributeError, ArithmeticError, OSError)
"""What reading a file of the wrong shape raises. Each costs only what depends on that file."""


class Sources:
    """One folder, with the digest of every file that has been read from it."""

    def __init__(self, folder: Path | str) -> None:
        self.folder = os.fspath(folder)
        self.digests: dict[str, str] = {}
        self._real_folders = {"": True}

    def read(self, name: str, limit: int = MAX_INPUT_BYTES) -> bytes | None:
        """The content of a regular file, or None where there is none."""
        found = self._stat(name)
        if found is None or not stat.S_ISREG(found.st_mode):
            return None
        if found.st_size > limit:
            raise ValueError(f"{name} is larger than the limit of {limit // 2**20} MiB")
        descriptor = os.open(f"{self.folder}/{name}", os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
        try:
            data = os.read(descriptor, found.st_size)
        finally:
            os.close(descriptor)
        self.digests[name] = digest_bytes(data)
        return data.removeprefix(codecs.BOM_UTF8)

    def json(self, name: str, limit: int = MAX_INPUT_BYTES) -> Any:
        data = self.read(name, limit)
        try:
            return None if data is None else from_json(data)
        except ValueError as error:
            raise ValueError(f"{name} is not valid JSON: {error}") from error

    def table(self, name: str, limit: int = MAX_INPUT_BYTES) -> dict[str, Any] | None:
        value = self.json(name, limit)
        if value is None or isinstance(value, dict):
            return value
        raise ValueError(f"{name} is not a JSON object")

    def optional(self, name: str) -> Any:
        """The JSON in a file that a trial can do without."""
        with suppress(*MALFORMED):
            return self.json(name)
        return None

    def walk(self, name: str, depth: int) -> Iterator[str]:
        """The files below a folder, in order, down to `depth` levels."""
        if not self._is_folder(name):
            return
        with os.scandir(f"{self.folder}/{name}") as listing:
            entries = sorted((item.name, item.is_dir(follow_symlinks=False)) for item in islice(listing, MAX_ENTRIES))
        for entry, is_folder in entries:
            self._real_folders[path := f"{name}/{entry}"] = is_folder
            if not is_folder:
                yield path
            elif depth > 1:
                yield from self.walk(path, depth - 1)

    def _is_folder(self, name: str) -> bool:
        if name not in self._real_folders:
            found = self._stat(name)
            self._real_folders[name] = found is not None and stat.S_ISDIR(found.st_mode)
        return self._real_folders[name]

    def _stat(self, name: str) -> os.stat_result | None:
        parent, _, last = name.rpartition("/")
        if last == ".." or not self._is_folder(parent):
            return None
        try:
            return os.lstat(f"{self.folder}/{name}")
        except FileNotFoundError:
            return None
