"""What must be known of a Dockerfile before a builder reads it: the images that it draws on, and its users."""

import re
from collections.abc import Iterator
from pathlib import Path

from liftbench.files import read_text

_HEREDOC = re.compile(r"""(?<!<)<<-?(["']?)([A-Za-z_]\w*)\1""")
_VARIABLE = re.compile(r"\$(?:(\w+)|\{(\w+)(?::?-([^}]*))?\})")
_FROM_FLAG = re.compile(r"--from=(\S+)|--mount=(?:\S*,)?from=([^\s,]+)")


def references(dockerfile: Path) -> list[str]:
    """Each image that FROM, COPY --from or RUN --mount names, once; stages and `scratch` are none."""
    arguments: dict[str, str] = {}
    named, stages = [], {"scratch"}
    for keyword, words in _instructions(dockerfile):
        flags = " ".join(word for word in words if word.startswith("--"))
        plain = [word for word in words if not word.startswith("--")]
        if keyword == "ARG":
            for name, _, value in (word.partition("=") for word in words):
                arguments.setdefault(name, _expand(value, arguments))
        elif keyword == "FROM" and plain:
            if (base := _expand(plain[0], arguments)).lower() not in stages:
                named.append(base)
            stages.update(alias.lower() for alias in plain[2:3])
        elif keyword in ("COPY", "RUN"):
            sources = (_expand("".join(found), arguments) for found in _FROM_FLAG.findall(flags))
            named += [source for source in sources if source.lower() not in stages and not source.isdigit()]
    return list(dict.fromkeys(named))


def users(dockerfile: Path) -> list[str]:
    return [words[0] for keyword, words in _instructions(dockerfile) if keyword == "USER" and words]


def _instructions(dockerfile: Path) -> Iterator[tuple[str, list[str]]]:
    lines, text = iter(read_text(dockerfile).splitlines()), ""
    for line in map(str.strip, lines):
        if not line or line.startswith("#"):
            continue
        text += f" {line.removesuffix('\\')}"
        if line.endswith("\\") or not text.strip():
            continue
        keyword, *words = text.split()
        yield keyword.upper(), words
        for _, last in _HEREDOC.findall(text):
            next((body for body in lines if body.strip() == last), None)
        text = ""


def _expand(text: str, arguments: dict[str, str]) -> str:
    return _VARIABLE.sub(lambda found: arguments.get(found[1] or found[2]) or found[3] or "", text).strip("\"'")
