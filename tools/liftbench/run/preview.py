"""What an operator sees before spending: the trials, what they can detect, what they cost and how the arms differ."""

from liftbench.agent.setup import LOCAL_MODEL
from liftbench.compare.sizing import POWER, detectable_lift
from liftbench.datasets.snapshot import snapshot_id
from liftbench.files import Model
from liftbench.records import Limits, Look
from liftbench.run.plan import UNSET_MODEL, Arm, Plan, Study
from liftbench.run.spec import ExpectedTokens


class ArmPreview(Model):
    id: str
    servers: tuple[str, ...]
    skills: tuple[str, ...]


class StudyPreview(Model):
    id: str
    dataset: str
    snapshot_id: str | None
    agent: str
    model: str | None
    tasks: int
    repetitions: int
    trials: int
    looks: tuple[Look, ...]
    detectable_lift: float | None
    estimated_usd: float | None


class Preview(Model):
    spec: str | None
    provider: str
    isolated: bool
    trials: int
    arms: tuple[ArmPreview, ...]
    experiments: tuple[StudyPreview, ...]
    limits: Limits
    expected_tokens: ExpectedTokens
    left_out: tuple[str, ...]


def preview(plan: Plan) -> Preview:
    return Preview(
        spec=plan.spec_name,
        provider=plan.provider.name,
        isolated=plan.provider.isolated,
        trials=plan.trials,
        arms=tuple(_arm(arm) for arm in plan.arms),
        experiments=tuple(_study(plan, study) for study in plan.studies),
        limits=plan.spec.limits,
        expected_tokens=plan.spec.run.expected_tokens,
        left_out=plan.left_out,
    )


def _arm(arm: Arm) -> ArmPreview:
    servers = tuple(f"{server.name} ({server.kind})" for server in arm.servers)
    return ArmPreview(id=arm.id, servers=servers, skills=tuple(skill.name for skill in arm.skills))


def _study(plan: Plan, study: Study) -> StudyPreview:
    trials = study.trials_an_arm * len(plan.arms)
    tokens, price = plan.spec.run.expected_tokens, study.price
    each = (tokens.input * price.input + tokens.output * price.output) / 1e6 if price else None
    if study.agent.model == LOCAL_MODEL:
        each = each or 0.0
    return StudyPreview(
        id=study.id,
        dataset=study.dataset.name,
        snapshot_id=plan.held_out or snapshot_id(plan.project, study.dataset),
        agent=study.agent.name,
        model=None if study.agent.model == UNSET_MODEL else study.agent.model,
        tasks=len(study.tasks),
        repetitions=study.repetitions,
        trials=trials,
        looks=study.looks,
        detectable_lift=detectable_lift(len(study.tasks), study.repetitions, max(1, len(plan.treatments))),
        estimated_usd=None if each is None else trials * min(each, plan.spec.limits.trial_usd or each),
    )


def render(shown: Preview) -> str:
    where = shown.provider if shown.isolated else f"{shown.provider}, NOT ISOLATED"
    rows = [(arm.id, _adds(arm)) for arm in shown.arms]
    for study in shown.experiments:
        rows += [("", ""), *_study_rows(study, len(shown.arms), shown.expected_tokens)]
    if limits := shown.limits.model_dump(exclude_none=True):
        rows += [("", ""), ("limits", ", ".join(f"{name} {value:,.10g}" for name, value in limits.items()))]
    if shown.left_out:
        rows += [("", ""), ("left out", f"{', '.join(shown.left_out)}: only a treatment uses that")]
    title = f"PLAN  {shown.spec or 'no spec'} · {shown.trials:,} trials · {where}"
    return "\n".join([title, "", *(f"  {label:<12} {text}".rstrip() for label, text in rows)])


def _adds(arm: ArmPreview) -> str:
    added = [*(f"server {name}" for name in arm.servers), *(f"skill {name}" for name in arm.skills)]
    return f"adds {', '.join(added)}" if added else "no server, no skill"


def _study_rows(study: StudyPreview, arms: int, tokens: ExpectedTokens) -> list[tuple[str, str]]:
    locked = f"snapshot {study.snapshot_id[7:19]}" if study.snapshot_id else "no snapshot lock matches"
    stopping = f"; may stop early, {len(study.looks)} looks" if study.looks else ""
    detects = "no lift at this size; add tasks"
    if study.detectable_lift is not None:
        detects = f"a lift of {study.detectable_lift * 100:.0f} points or more, {POWER:.0%} of the time"
    cost = "unknown: no price is given for this model (--prices)"
    if study.estimated_usd == 0:
        cost = "nothing"
    elif study.estimated_usd is not None:
        cost = (
            f"about ${study.estimated_usd:,.2f}, at {tokens.input:,} input and {tokens.output:,} output tokens a trial"
        )
    size = f"{study.tasks} tasks × {study.repetitions} × {arms} arm{'s' * (arms > 1)}"
    return [
        ("dataset", f"{study.dataset} ({locked})"),
        ("agent", f"{study.agent}, model {study.model or UNSET_MODEL}"),
        ("trials", f"{size} = {study.trials:,}{stopping}"),
        ("can detect", detects),
        ("cost", cost),
    ]
