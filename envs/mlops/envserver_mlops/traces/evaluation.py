"""Compares a policy with the recorded decisions, by replay or in shadow."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Literal, cast, get_args

from envserver_mlops.scheduling.cluster import Policy, play
from envserver_mlops.traces.intervals import LEAST_JOBS, Ratio, batches_for, interval
from envserver_mlops.traces.loading import Trace, TraceError
from envserver_mlops.traces.policies import RecordedPolicy, find_policy
from envserver_mlops.traces.report import Agreement, Difference, JobComparison, Report
from envserver_mlops.traces.running import SAME_TIME, Choice, Run, Shadow, Verdict, run, verdict_on

_UNITS = {
    "completion_time": "minutes a job",
    "utilisation": "% of busy nodes",
    "cost": "dollars a job",
    "failures": "per 100 jobs",
}


def replay(
    trace: Trace, policy: str | Policy, *, against: str | Policy | None = None, seed: int = 0
) -> Report:
    """Run the trace's jobs under `policy`, and compare that with the record or with `against`.

    A policy is a baseline's name, `module:function` or a function. Raises TraceError.
    """
    outcome = run(trace, find_policy(policy, seed))
    if against is None and not trace.recorded:
        against = "first-fit"
    base = RecordedPolicy(trace.recorded) if against is None else find_policy(against, seed)
    choices = outcome.first_choices
    return _report("replay", trace, (policy, against), outcome, run(trace, base), choices)


def shadow(trace: Trace, policy: str | Policy, *, seed: int = 0) -> Report:
    """Follow the record, and let `policy` only propose. Raises TraceError.

    Proposals have no effects to measure, so the objectives come from a replay.
    """
    if not trace.recorded:
        raise TraceError("shadow needs recorded decisions: give the trace `node` and `start`")
    beside = Shadow(trace, find_policy(policy, seed))
    play(trace.world, beside.next_move)
    outcome = run(trace, find_policy(policy, seed))
    base = run(trace, RecordedPolicy(trace.recorded))
    proposals = [beside.proposals.get(job) for job in range(len(trace.recorded))]
    return _report("shadow", trace, (policy, None), outcome, base, proposals, beside.refusals)


def _report(
    mode: Literal["replay", "shadow"],
    trace: Trace,
    policies: tuple[str | Policy, str | Policy | None],
    outcome: Run,
    base: Run,
    choices: Sequence[Choice | None],
    impossible_proposals: Sequence[str] = (),
) -> Report:
    base_choices = base.first_choices
    ours, theirs = _objectives(trace, outcome), _objectives(trace, base)
    jobs = [
        JobComparison(
            job=job.name,
            arrival=job.arrival,
            verdict=verdict_on(choice, base_choices[index]),
            reference_start=base_choices[index].start,
            reference_nodes=base_choices[index].nodes,
            policy_start=choice.start if choice else None,
            policy_nodes=choice.nodes if choice else (),
            reference_completion_time=float(theirs["completion_time"].amounts[index]),
            policy_completion_time=float(ours["completion_time"].amounts[index]),
        )
        for index, (job, choice) in enumerate(zip(trace.world.jobs, choices, strict=True))
    ]
    notes = [*trace.notes, *_limits(trace, jobs)]
    if policies[1] is None:
        notes += _departures(trace, base)
    for what, refusals in (
        ("proposals", impossible_proposals),
        ("moves of the policy", outcome.refusals),
        ("moves of the reference", base.refusals),
    ):
        if refusals:
            notes.append(f"Impossible {what}: {len(refusals)}. The first: {refusals[0]}")
    return Report(
        mode=mode,
        policy=_name_of(policies[0]),
        reference=_name_of(policies[1]),
        batches=batches_for(len(jobs)),
        agreement=_agreement([job.verdict for job in jobs]),
        objectives={name: _difference(ours[name], theirs[name], _UNITS[name]) for name in _UNITS},
        notes=notes,
        jobs=jobs,
    )


def _objectives(trace: Trace, outcome: Run) -> dict[str, Ratio]:
    pairs = zip(trace.world.jobs, outcome.jobs, strict=True)
    return {
        "completion_time": Ratio.mean([cast(float, end.finish) - j.arrival for j, end in pairs]),
        "utilisation": Ratio(100 * outcome.used_minutes, outcome.busy_minutes),
        "cost": Ratio.mean([job.cost for job in outcome.jobs]),
        "failures": Ratio.mean([100 * job.failures for job in outcome.jobs]),
    }


def _difference(ours: Ratio, theirs: Ratio, unit: str) -> Difference:
    """Paired: both saw the same jobs, so what the jobs alone cause cancels."""
    change = ours.value - theirs.value
    bounds = interval(change, ours.influences - theirs.influences)
    return Difference(unit, theirs.value, ours.value, change, bounds)


def _agreement(verdicts: Sequence[Verdict]) -> Agreement:
    same, counts = Ratio.mean([each == "same" for each in verdicts]), Counter(verdicts)
    if bounds := interval(same.value, same.influences):
        bounds = max(bounds[0], 0), min(bounds[1], 1)
    return Agreement(same.value, bounds, {each: counts[each] for each in get_args(Verdict)})


def _limits(trace: Trace, jobs: Sequence[JobComparison]) -> Iterator[str]:
    """What a reader should know before trusting the figures."""
    if not (batches := batches_for(len(jobs))):
        yield f"An interval needs at least {LEAST_JOBS} jobs."
    else:
        stays = [max(job.policy_completion_time, job.reference_completion_time) for job in jobs]
        if sum(stays) / len(stays) > jobs[-1].arrival / batches / 2:
            yield (
                "Jobs stay for more than half of a batch, so the batches are not independent and "
                "the intervals may be too narrow. Use a longer trace."
            )
    if not (trace.world.faults or any(job.leak_gb for job in trace.world.jobs)):
        yield "The trace has no faults or leaks, so no job can fail."


def _departures(trace: Trace, base: Run) -> Iterator[str]:
    """Where the simulator could not follow the record."""
    late, unlike = [], []
    for job, choice, attempts in zip(base.jobs, base.first_choices, trace.recorded, strict=True):
        if choice.start > attempts[0].start + SAME_TIME:
            late.append(job.name)
        if job.failures != len(attempts) - 1:
            unlike.append(job.name)
    for names, what, remedy in (
        (late, "found no room at their recorded start", "the durations and the nodes' sizes"),
        (unlike, "failed more or less often than recorded", "the faults and the leaks"),
    ):
        if names:
            yield f"Jobs that {what}: {len(names)}, such as {names[0]!r:.60}. Check {remedy}."


def _name_of(policy: str | Policy | None) -> str:
    if policy is None:
        return "recorded"
    return policy if isinstance(policy, str) else getattr(policy, "__name__", type(policy).__name__)
