"""A committed project whose sidecar holds a Python package."""

import subprocess

import tomli_w
from tests.conformance.bench import LOCKED, write
from tests.support import tiny

METADATA = "/opt/.venv/lib/python3.12/site-packages/Tiny_Server-1.2.3.dist-info/"


def git(root, *arguments):
    command = ["git", "-C", root, "-c", "user.name=t", "-c", "user.email=t@example.invalid", *arguments]
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout.strip()


def commit(root):
    git(root, "add", "--all")
    git(root, "commit", "--allow-empty", "--message=work")
    return git(root, "rev-parse", "HEAD")


def committed_project(root, **sidecar):
    settings = {"bases": LOCKED, "sidecars": {"tiny": {"build": "server", "package": "tiny-server", **sidecar}}}
    files = {
        "liftbench.toml": tomli_w.dumps(settings),
        "server/Dockerfile": f"{(tiny.CONTEXT / 'Dockerfile').read_text()}COPY server.py {METADATA}\n",
        "server/server.py": tiny.SCRIPT.read_text(),
    }
    git(write(root, files), "init")
    return commit(root)
