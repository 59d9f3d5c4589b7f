"""Reads untrusted JSON into exact values, within limits of size, depth and time."""

import json
import re
import signal
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from fractions import Fraction
from typing import Any

MAX_BYTES = 256 * 1024
MAX_DEPTH = 12
MAX_DIGITS = 600
CPU_SECONDS = 10.0

_INTEGER = re.compile(rf"[+-]?[0-9]{{1,{MAX_DIGITS}}}")

type Data = dict[str, Any]
"""A task's own input, which is trusted."""


class Rejected(Exception):
    """Why a submission, or a part of it, does not hold."""


def require(condition: object, otherwise: str) -> None:
    if not condition:
        raise Rejected(otherwise)


@contextmanager
def limit_cpu() -> Iterator[None]:
    """Reject what takes too long to check. It counts processor time, so a busy machine changes no score."""

    def expire(*_: object) -> None:
        raise Rejected(f"checking takes more than {CPU_SECONDS:g} s")

    signal.signal(signal.SIGPROF, expire)
    signal.setitimer(signal.ITIMER_PROF, CPU_SECONDS)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)


class Field:
    """A JSON value and its path. Each method returns it in one form, or rejects it by name."""

    def __init__(self, value: object, path: str) -> None:
        self.value = value
        self.path = path

    def _not(self, expected: str) -> Rejected:
        return Rejected(f"{self.path} must be {expected}")

    def __getitem__(self, key: str) -> "Field":
        if not isinstance(self.value, dict) or key not in self.value:
            raise self._not(f"an object with the key {key!r}")
        return Field(self.value[key], f"{self.path}.{key}")

    def word(self, choices: Sequence[str]) -> str:
        for choice in choices:
            if isinstance(self.value, str) and self.value.strip().lower() == choice.lower():
                return choice
        raise self._not(" or ".join(choices))

    def integer(self, low: int | None = None, high: int | None = None) -> int:
        if type(self.value) not in (int, str) or not _INTEGER.fullmatch(text := str(self.value).strip()):
            raise self._not(f"an integer of at most {MAX_DIGITS} digits")
        number = int(text)
        if low is not None and number < low:
            raise self._not(f"at least {low}")
        if high is not None and number > high:
            raise self._not(f"at most {high}")
        return number

    def rational(self) -> Fraction:
        if isinstance(self.value, str) and "/" in self.value:
            top, bottom = self.value.split("/", 1)
            return Fraction(Field(top, self.path).integer(), Field(bottom, f"{self.path}'s denominator").integer(1))
        return Fraction(self.integer())

    def items(self, length: int | None = None) -> list["Field"]:
        if not isinstance(self.value, list) or length not in (None, len(self.value)):
            raise self._not("a list" if length is None else f"a list of length {length}")
        return [Field(item, f"{self.path}[{index}]") for index, item in enumerate(self.value)]

    def integers(self, length: int | None = None, low: int | None = None, high: int | None = None) -> list[int]:
        return [item.integer(low, high) for item in self.items(length)]

    def rationals(self, length: int | None = None) -> list[Fraction]:
        return [item.rational() for item in self.items(length)]

    def matrix(self, rows: int | None, columns: int | None) -> list[list[int]]:
        return [row.integers(columns) for row in self.items(rows)]

    def indices(self, count: int, length: int | None = None) -> list[int]:
        """Distinct members of range(count)."""
        indices = self.integers(length, 0, count - 1)
        if len(set(indices)) < len(indices):
            raise self._not("free of repeats")
        return indices


def parse(content: bytes, name: str) -> Field:
    require(len(content) <= MAX_BYTES, f"the {name} is larger than {MAX_BYTES // 1024} KiB")
    try:
        value = json.loads(content, object_pairs_hook=_unique_keys)
    except (ValueError, RecursionError) as error:
        raise Rejected(f"the {name} is not readable JSON: {error}") from None
    level = [value]
    for _ in range(MAX_DEPTH):
        nested = (item for item in level if isinstance(item, list | dict))
        level = [child for item in nested for child in (item.values() if isinstance(item, dict) else item)]
    require(not level, f"the {name} is nested {MAX_DEPTH} or more levels deep")
    return Field(value, name)


def _unique_keys(pairs: list[tuple[str, object]]) -> dict[str, object]:
    found = dict(pairs)
    if len(found) < len(pairs):
        raise ValueError("an object repeats a key")
    return found
