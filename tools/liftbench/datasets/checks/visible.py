"""What the agent can see of a task."""

import posixpath
import re
from fnmatch import fnmatchcase

from liftbench.datasets.content import File
from liftbench.datasets.task import COMPOSE, Task

_INSTRUCTION = re.compile(r"(steps/[^/]+/)?instruction\.md")
_WORKDIR = re.compile(r"steps/[^/]+/workdir/.*")
_COPY = re.compile(r"^\s*(?:COPY|ADD)\s+(.*)$", re.IGNORECASE | re.MULTILINE)


def instructions(task: Task) -> dict[str, File]:
    return {name: file for name, file in task.files.items() if _INSTRUCTION.fullmatch(name)}


def visible(task: Task) -> dict[str, File]:
    """The instructions, the steps' working files, and the agent's Dockerfile with what it copies."""
    context = {name.partition("/")[2]: file for name, file in task.files.items() if name.startswith("environment/")}
    if "Dockerfile" in context:
        sources = ["Dockerfile", *_copied(context["Dockerfile"].text)]
    else:
        # With neither definition, Harbor uploads the folder into a prebuilt image.
        sources = [] if COMPOSE in context else ["."]
    image = {
        f"environment/{name}": file
        for name, file in context.items()
        if any(source == "." or fnmatchcase(name, source) or fnmatchcase(name, f"{source}/*") for source in sources)
    }
    return instructions(task) | {name: file for name, file in task.files.items() if _WORKDIR.fullmatch(name)} | image


def _copied(dockerfile: str) -> list[str]:
    sources = []
    for arguments in _COPY.findall(dockerfile.replace("\\\n", " ")):
        if "--from=" not in arguments:
            words = [word for word in re.findall(r'[^\s",\[\]]+', arguments) if not word.startswith("--")]
            # A Compose file may move the build context above the folder.
            sources += [posixpath.normpath(word.rpartition("environment/")[2].lstrip("/")) for word in words[:-1]]
    return sources
