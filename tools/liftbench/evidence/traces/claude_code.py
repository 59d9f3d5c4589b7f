"""Claude Code: its event stream, which opens with the servers and skills that it was offered."""

from liftbench.evidence.sources import Sources
from liftbench.evidence.traces.trace import MAX_TRACE_BYTES, Call, Trace, Turn, connection, events, text_of


def read(sources: Sources, folder: str) -> Trace | None:
    data = sources.read(f"{folder}/claude-code.txt", MAX_TRACE_BYTES)
    if data is None:
        return None
    trace, started = Trace("claude-code"), False
    calls: dict[str, Call] = {}
    for event in events(data):
        kind = event.get("type")
        if kind == "system" and event.get("subtype") == "init":
            started = True
            if "mcp_servers" in event:
                trace.servers = {str(server["name"]): connection(server["status"]) for server in event["mcp_servers"]}
            if "skills" in event:
                trace.skills = set(map(str, event["skills"]))
        elif kind == "result":
            trace.ended = True
        elif kind in ("assistant", "user") and isinstance(blocks := event["message"]["content"], list):
            for block in blocks:
                if block["type"] == "tool_use":
                    calls[block["id"]] = call = Call.named(block["name"], block.get("input"))
                    trace.turns.append(Turn("agent", calls=(call,)))
                elif block["type"] == "tool_result" and (answered := calls.get(block["tool_use_id"])):
                    answered.output, answered.failed = text_of(block.get("content")), bool(block.get("is_error"))
                elif block["type"] == "text":
                    trace.turns.append(Turn("agent" if kind == "assistant" else "system", text_of(block["text"])))
    return trace if started else None
