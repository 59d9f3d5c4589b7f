"""Harbor's adapters for Codex and Claude Code, less the pricing that costs each run litellm's import.

The gateway counts and prices every call. Harbor's estimate for Codex also leaves out turns that only a treatment has.
"""

from typing import Any, override

from harbor.agents.installed import claude_code, codex


class Codex(codex.Codex):
    @override
    def _compute_cost_from_pricing(self, *_: Any, **__: Any) -> None:
        return None


class ClaudeCode(claude_code.ClaudeCode):
    @override
    def _estimate_step_costs(self, steps: Any) -> None:
        return None
