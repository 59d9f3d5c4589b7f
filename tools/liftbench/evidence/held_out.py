"""Withholds everything in a held-out run's evidence that could tell of its tasks."""

import re

from liftbench.evidence.assurance import RANK
from liftbench.evidence.model import Evidence, Trial
from liftbench.files import digest_value

_HARMLESS_FIELDS = ("verifier.environment_mode", "sandbox.provider", "sandbox.isolated", "sandbox.limits_bound")
_HARMLESS_CAUSE = r"\w+Error|unfinished|unreadable|interrupted|never ran"


def withhold(evidence: Evidence, manifest: str) -> Evidence:
    """Names become tokens that are the same in both arms, and free text goes."""

    def token(value: str) -> str:
        return digest_value([manifest, value]).removeprefix("sha256:")[:12]

    def trial(one: Trial) -> Trial:
        levels = {"claimed_assurance": one.claimed_assurance, "supported_assurance": one.supported_assurance}
        return one.model_copy(
            update={
                "name": f"trial-{token(one.name)}",
                "task": f"task-{token(one.task)}",
                "cause": _kind(one.cause),
                "fault": _kind(one.fault),
                "reasons": (),
                "use": one.use.model_copy(update=offered_only(one)),
                **{key: level if level is None or level in RANK else "OTHER" for key, level in levels.items()},
            }
        )

    listed = {tool for server in evidence.servers if server.readiness for tool in server.readiness.tools}

    def offered_only(one: Trial) -> dict[str, object]:
        """An agent can make a name up from anything that it has read."""
        tools, loaded = one.use.tools, one.use.skills_loaded
        return {
            "tools": tools
            and tuple(
                use if use.succeeded or use.tool in listed else use.model_copy(update={"tool": "(other)"})
                for use in tools
            ),
            "skills_loaded": loaded and tuple(name for name in loaded if name in one.use.skills),
        }

    return evidence.model_copy(
        update={
            "folder": None,
            "tasks": tuple(
                task.model_copy(update={"name": f"task-{token(task.name)}", "tags": ()}) for task in evidence.tasks
            ),
            "trials": tuple(map(trial, evidence.trials)),
            "task_setups": tuple(
                {key: value if key in _HARMLESS_FIELDS else token(value) for key, value in fields.items()}
                for fields in evidence.task_setups
            ),
            "sources": {f"file-{token(name)}": digest for name, digest in evidence.sources.items()},
        }
    )


def _kind(cause: str | None) -> str | None:
    if cause is None:
        return None
    harmless = re.match(_HARMLESS_CAUSE, cause)
    return harmless[0] if harmless else "withheld"
