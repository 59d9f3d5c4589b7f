"""The shell in the sandbox, and an example of its use."""

from typing import Any

from harbor.environments.base import BaseEnvironment

from liftbench.agent.builtin.conversation import Call, Dialogue, Result, Tool, Turn

_NAME = "shell"
_PARAMETERS = {"type": "object", "properties": {"command": {"type": "string"}}, "required": ["command"]}


def shell_tool(environment: BaseEnvironment, seconds: int) -> Tool:
    async def run(arguments: dict[str, Any]) -> Result:
        command = arguments.get("command")
        if not isinstance(command, str) or "\0" in command:
            return Result("'command' must be a string without NUL characters.", is_error=True)
        try:
            done = await environment.exec(command, timeout_sec=seconds)
        except RuntimeError as error:
            # Harbor's providers have no type for a timeout. Any other failure is the sandbox's, not the command's.
            if "timed out" not in str(error):
                raise
            return Result(str(error), is_error=True)
        output = ((done.stdout or "") + (done.stderr or "")).rstrip()
        if done.return_code:
            return Result(f"{output}\n(exit code {done.return_code})".lstrip(), is_error=True)
        return Result(output or "(no output)")

    return Tool(_NAME, "Run a bash command. Files persist between commands; variables do not.", _PARAMETERS, run)


def _example(task: str, program: str, answer: str, file: str) -> Dialogue:
    steps = {f"python3 -c '{program}'": answer, f"echo {answer} > {file}": "(no output)"}
    turns = [
        Turn(calls=(Call(f"example_{number}", _NAME, {"command": command}, Result(output)),))
        for number, (command, output) in enumerate(steps.items())
    ]
    return Dialogue(f"{task}\nWrite only the answer to {file}.", [*turns, Turn()])


EXAMPLES = (
    _example("How many letters are in the word harbour?", 'print(len(list("harbour")))', "7", "/tmp/count.txt"),
    _example("What is 5 factorial?", "import math; print(math.factorial(5))", "120", "/tmp/result.txt"),
    _example("What is 412 times 37?", "print(412 * 37)", "15244", "/app/out.txt"),
)
"""Shown in every arm to a model without tool calls of its own, which learns the form of a reply from them."""
