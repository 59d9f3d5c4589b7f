"""An otherwise empty folder with a skill and its cases, and runs of it against the scripted endpoint."""

import json
from dataclasses import dataclass

import tomli_w
from tests.support.lab import Lab, write

from liftbench.runtime.scripted import running

JUDGE = "scripted-judge"
DONE = {"say": "done"}
RUBRIC = [
    {"must": "The notes name the release.", "weight": 50},
    {"must": "The notes are grouped by theme.", "weight": 30},
    {"must_not": "The notes invent a change.", "weight": 20},
]


def skill(folder, body=None):
    body = body or f"Group the entries of {folder.name} by theme, newest first."
    write(folder / "SKILL.md", f"---\nname: {folder.name}\ndescription: Use for {folder.name}.\n---\n# How\n\n{body}\n")
    return folder


def ruling(*answers, prompt=None):
    """A rule for the judge."""
    step = {"answer": {"answers": [{"reason": "so it seems", "answer": answer} for answer in answers]}}
    return {"model": JUDGE, "prompt": prompt, "steps": [step]}


@dataclass
class Desk(Lab):
    @classmethod
    def with_cases(cls, root, *cases):
        write(skill(root / "notes") / "evals/cases.toml", tomli_w.dumps({"case": cases}))
        return cls(root)

    @classmethod
    def with_evals(cls, root, document):
        write(skill(root / "notes") / "evals/evals.json", json.dumps(document))
        return cls(root)

    def run(self, cli, rules, *flags, agent="builtin", model="scripted-7", exit_code=0):
        chosen = ("--agent", agent) if agent else ()
        command = ("run", "notes", "--model", model, *chosen, "--repetitions", 1, "--execute", *flags)
        return self.call(cli, rules, *command, exit_code=exit_code)

    def call(self, cli, rules, *command, exit_code=0):
        with running({"rules": rules}) as endpoint:
            done = cli(*command, cwd=self.root, env=endpoint.variables, exit_code=exit_code)
            requests = [request for request in endpoint.requests if not request.probe]
        done.judged = [request for request in requests if request.body["model"].endswith(JUDGE)]
        done.requests = [request for request in requests if not request.body["model"].endswith(JUDGE)]
        return done

    def trial(self, arm, case):
        (folder,) = self.job(arm).glob(f"{case}__r1-*")
        return folder

    def grading(self, arm, case):
        return json.loads((self.trial(arm, case) / "liftbench/grading.json").read_text())

    def report(self):
        return (self.batch() / self.summary()["experiments"][0]["report"]).read_text()
