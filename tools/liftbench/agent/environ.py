"""Decides which variables an agent gets: those that the spec names, and none of the host's model settings."""

import os
import re
from collections.abc import Mapping

# Harbor's adapters read these from os.environ, and would carry them into a sandbox or let them change a setting.
MODEL_SETTING = re.compile(r"(OPENAI|ANTHROPIC|CODEX|CLAUDE)_|(AWS_BEARER_TOKEN_BEDROCK|MAX_THINKING_TOKENS)$")
_MODEL_ACCESS = re.compile(r"(OPENAI|ANTHROPIC|CODEX|CLAUDE|AWS)_\w*(API_KEY|AUTH|BASE_URL|BEDROCK|VERTEX)")
_REFERENCE = re.compile(r"\$\{(?P<name>\w+)(?::-(?P<default>.*))?\}")
_ALIAS = "LIFTBENCH_AGENT_"


def problems(env: Mapping[str, str], variables: Mapping[str, str], *, behind_gateway: bool) -> list[str]:
    found = []
    for name, value in env.items():
        reference = _REFERENCE.fullmatch(value)
        if behind_gateway and any(_MODEL_ACCESS.match(word) for word in (name, reference["name"] if reference else "")):
            found.append(
                f"the agent's variable {name} would take model access past the gateway; "
                "remove it from the spec, and set it in the shell or .env.local, where the gateway reads it"
            )
        elif reference and reference["default"] is None and reference["name"] not in variables:
            found.append(f"the agent's variable {name} needs {reference['name']}; set it in the shell or .env.local")
    return found


def hand_over(env: Mapping[str, str], variables: Mapping[str, str]) -> dict[str, str]:
    """Make os.environ what Harbor may see, and return `env` as Harbor may store it.

    Harbor fills `${NAME}` from os.environ alone, so each value goes there under a name that no adapter looks for.
    """
    from harbor.utils.env import is_sensitive_env_key

    stored = dict(env)
    for name, value in env.items():
        if reference := _REFERENCE.fullmatch(value):
            alias = _ALIAS + name
            os.environ[alias] = variables.get(reference["name"], reference["default"])
            stored[name] = f"${{{alias}}}"
            # Harbor scrubs a value from a trial's files by the name that the agent has it under.
            if is_sensitive_env_key(reference["name"]) and not is_sensitive_env_key(name):
                stored[f"{alias}_SECRET"] = stored[name]
    for name in filter(MODEL_SETTING.match, list(os.environ)):
        del os.environ[name]
    return stored
