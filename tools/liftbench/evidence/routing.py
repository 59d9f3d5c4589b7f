"""What reached a trial's agent and what it used: from the gateway's record where there is one, else from its trace."""

from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass, field

from liftbench.evidence.calls import count_calls, loaded_skills
from liftbench.evidence.model import ToolUse, Use
from liftbench.evidence.sources import MALFORMED, Sources
from liftbench.evidence.traces.trace import MAX_TRACE_BYTES, Call, Trace, events, plain_name, text_of
from liftbench.records import GATEWAY_RECORD, RoutingRules


@dataclass
class Wire:
    """The gateway's record: the servers behind it, whether the agent got through to each, and the calls."""

    reached: dict[str, bool | None]
    calls: list[Call] = field(default_factory=list)


@dataclass(frozen=True)
class Room:
    """What the agent was offered that its job did not declare. None where it does not say."""

    servers: tuple[str, ...] | None
    skills: tuple[str, ...] | None


def read_wire(sources: Sources) -> Wire | None:
    with suppress(*MALFORMED):
        if data := sources.read(GATEWAY_RECORD, MAX_TRACE_BYTES):
            return _parse_wire(data)
    return None


def _parse_wire(data: bytes) -> Wire | None:
    # The lines are the models in `liftbench.records.exchanges`, read plainly: building those would slow every start.
    header, *lines = events(data)
    if header["kind"] != "header" or header["schema_version"] != 1:
        return None
    exchanges = sorted((line for line in lines if line["kind"] == "mcp"), key=lambda line: line.get("at", 0))
    ran = bool(exchanges) or any(line["kind"] == "model" for line in lines)
    wire = Wire(dict.fromkeys(header.get("servers", ()), False if ran else None))
    for line in exchanges:
        result, error = line.get("result") or {}, line.get("error")
        if error is None and line["method"] in ("tools/list", "tools/call"):
            wire.reached[line["server"]] = True
        if line["method"] == "tools/call":
            failed = None if line.get("unreachable") else bool(error or result.get("isError"))
            output, structured = error or text_of(result.get("content")), result.get("structuredContent")
            wire.calls.append(
                Call(str(line.get("tool")), line.get("arguments"), line["server"], output, structured, failed)
            )
    return wire


def observe_use(
    trace: Trace | None,
    wire: Wire | None,
    servers: Collection[str],
    skills: Collection[str],
    rules: Mapping[str, RoutingRules],
) -> tuple[Use, Room]:
    """`servers` and `skills` are those that the trial declared."""
    declared = {plain_name(name): name for name in servers}
    calls = trace.calls if trace else []
    for call in calls:
        if call.server is not None:
            call.server = declared.get(plain_name(call.server), call.server)
    traced = count_calls(calls, rules) if trace and trace.countable else None
    tools = traced if wire is None else _prefer_the_wire(wire, traced, servers, rules)
    loaded = loaded_skills(calls) | trace.preloaded if trace else set()

    listed = trace.servers if trace else None
    seen: dict[str, bool | None] = {}
    if listed is not None:
        seen = dict.fromkeys(servers, False)
        seen |= {declared.get(plain_name(name), name): connected for name, connected in listed.items()}
    if wire is not None:
        seen |= {name: reached for name, reached in wire.reached.items() if reached is not None}
    seen |= {use.server: True for use in tools or () if use.succeeded}

    offered = trace.skills if trace else None
    use = Use(
        source="gateway" if wire and (wire.reached or not trace) else trace and trace.source,
        servers={name: reached for name in servers if (reached := seen.get(name)) is not None},
        skills={name: offered is None or name in offered for name in skills if offered is not None or name in loaded},
        tools=None if tools is None else tuple(tools),
        skills_loaded=tuple(sorted(loaded)) if trace and (loaded or trace.ended) else None,
    )
    others = tuple(sorted(seen.keys() - servers))
    return use, Room(
        others if others or listed is not None else None,
        None if offered is None else tuple(sorted(offered.difference(skills))),
    )


def _prefer_the_wire(
    wire: Wire, traced: list[ToolUse] | None, servers: Collection[str], rules: Mapping[str, RoutingRules]
) -> list[ToolUse] | None:
    """Only the trace knows of stdio servers, and of what the agent did after a call."""
    if traced is None and any(server not in wire.reached for server in servers):
        return None
    fallbacks = {(use.server, plain_name(use.tool)): use.shell_fallbacks for use in traced or ()}
    counted = [
        use.model_copy(
            update={"shell_fallbacks": None if traced is None else fallbacks.get((use.server, plain_name(use.tool)), 0)}
        )
        for use in count_calls(wire.calls, rules)
    ]
    return counted + [use for use in traced or () if use.server not in wire.reached and use.server in servers]
