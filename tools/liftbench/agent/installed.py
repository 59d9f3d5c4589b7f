"""Harbor's adapters for Codex and Claude Code, fitted to a sandbox whose only way out is the gateway.

They price nothing: that would import litellm, and the gateway already counts and prices every call.
"""

from typing import Any, override

from harbor.agents.installed import claude_code, codex

_CODEX_SETTINGS = {
    # These call the vendor's other services, and Codex waits seconds for them when it exits.
    "analytics.enabled": "false",
    "feedback.enabled": "false",
    "check_for_update_on_startup": "false",
    "features.apps": "false",
    "features.plugins": "false",
    # The gateway refuses tools that the provider hosts.
    "features.image_generation": "false",
    # Otherwise the first turn goes ahead without a server that is slow to start, as if it had not been declared.
    "mcp_optional_startup_grace_ms": "0",
}


class Codex(codex.Codex):
    @override
    def build_cli_flags(self) -> str:
        return " ".join([super().build_cli_flags(), *(f"-c {key}={value}" for key, value in _CODEX_SETTINGS.items())])

    @override
    def _compute_cost_from_pricing(self, *_: Any, **__: Any) -> None:
        return None


class ClaudeCode(claude_code.ClaudeCode):
    @override
    def _estimate_step_costs(self, steps: Any) -> None:
        return None
