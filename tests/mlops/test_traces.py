"""Replay and shadow evaluation, their command, and a trace as tasks."""

import csv
import json
import sys
from pathlib import Path

import numpy as np
import pytest
from typer.testing import CliRunner

from envserver import TaskFileError, TaskSource
from envserver_mlops.__main__ import app
from envserver_mlops.scheduling.baselines import BASELINES, first_fit
from envserver_mlops.scheduling.moves import Place, RestartNode, Wait
from envserver_mlops.scheduling.world import Fault, Job, Node, World
from envserver_mlops.traces import Trace, TraceError, load_trace, replay, shadow
from envserver_mlops.traces.intervals import Ratio, interval
from envserver_mlops.traces.jobs import Attempt
from envserver_mlops.traces.tasks import trace_tasks
from tests.mlops.recording import record, workload

SAMPLES = Path(__file__).parents[2] / "envs/mlops/samples"
NODES = (Node("fast", 10, 10, speed=2, price=6), Node("slow", 20, 20, price=3))
JOBS = (Job("a", 0, 20, 5, 5), Job("b", 30, 20, 5, 5), Job("c", 60, 20, 5, 5))
# On the slow node; on the fast one, ten minutes late; and on the fast one at once.
RECORD = ((Attempt(0, (1,)),), (Attempt(40, (0,)),), (Attempt(60, (0,)),))
SMALL = Trace(World(NODES, JOBS), RECORD)


def verdicts(report):
    return [job.verdict for job in report.jobs]


@pytest.mark.parametrize("evaluate", [replay, shadow])
def test_the_figures_are_those_worked_out_on_paper(evaluate):
    report = evaluate(SMALL, "first-fit")
    assert verdicts(report) == ["other nodes", "earlier", "same"]
    assert report.agreement.share == pytest.approx(1 / 3)
    figures = {name: (each.reference, each.policy) for name, each in report.objectives.items()}
    assert figures == {
        "completion_time": pytest.approx((50 / 3, 10)),
        "utilisation": pytest.approx((37.5, 50)),
        "cost": pytest.approx((1, 1)),
        "failures": (0, 0),
    }
    assert report.objectives["completion_time"].difference == pytest.approx(-20 / 3)
    assert report.objectives["cost"].interval is None
    assert "An interval needs at least 25 jobs." in report.notes


def test_a_failure_counts_against_the_side_that_met_it():
    trace = Trace(World(NODES, JOBS, [Fault("failure", "fast", 5, 6)]), RECORD)
    failures = replay(trace, "first-fit").objectives["failures"]
    assert (failures.reference, failures.policy) == (0, pytest.approx(100 / 3))


def test_in_shadow_a_proposal_changes_nothing_that_follows():
    """Replayed, the policy has `a` on the fast node, where it leaves no room for `b`."""
    jobs = (Job("a", 0, 20, 5, 5), Job("b", 1, 20, 5, 5))
    trace = Trace(World(NODES, jobs), ((Attempt(0, (1,)),), (Attempt(1, (0,)),)))
    assert verdicts(replay(trace, first_fit)) == ["other nodes", "other nodes"]
    assert verdicts(shadow(trace, first_fit)) == ["other nodes", "same"]


@pytest.mark.parametrize("name", BASELINES)
def test_a_policy_agrees_with_its_own_record(name, tmp_path):
    world = workload(2, 40, gap=2, failures=3)
    trace = load_trace(*record(world, BASELINES[name](0), tmp_path))
    assert any(len(attempts) > 1 for attempts in trace.recorded)
    for report in (replay(trace, name), shadow(trace, name)):
        assert report.agreement.share == 1
        assert not any("Check" in note for note in report.notes)
        for each in report.objectives.values():
            assert each.interval == pytest.approx((0, 0), abs=0.02)


def test_a_record_that_overfills_a_node_is_delayed_and_noted():
    jobs = (Job("a", 0, 20, 8, 8), Job("b", 0, 20, 8, 8))
    report = replay(Trace(World(NODES, jobs), ((Attempt(0, (0,)),),) * 2), "best-fit")
    assert report.jobs[1].reference_start == 10
    assert any("no room at their recorded start: 1, such as 'b'" in each for each in report.notes)


def test_a_trace_without_decisions_is_replayed_against_a_policy():
    trace = Trace(workload(0, 30))
    assert replay(trace, "best-fit").reference == "first-fit"
    assert replay(trace, "random", against="random").agreement.share == 1
    assert replay(trace, "random", seed=1).jobs != replay(trace, "random").jobs
    with pytest.raises(TraceError, match="needs recorded decisions"):
        shadow(trace, "best-fit")


def test_intervals_hold_where_neighbours_are_alike():
    """Each value keeps 0.9 of the last, and the true mean is 0."""
    values = np.random.default_rng(0).normal(size=(400, 600))
    for step in range(1, 600):
        values[:, step] += 0.9 * values[:, step - 1]
    bounds = np.array([interval(each.value, each.influences) for each in map(Ratio.mean, values)])
    assert 0.91 < np.mean((bounds[:, 0] < 0) & (bounds[:, 1] > 0)) < 0.98
    as_if_independent = abs(values.mean(1)) < 1.96 * values.std(1) / 600**0.5
    assert as_if_independent.mean() < 0.5


def test_an_overloaded_trace_warns_of_its_intervals():
    for gap, is_warned in ((0.5, True), (20, False)):
        assert ("too narrow" in str(replay(Trace(workload(0, 30, gap)), "best-fit"))) == is_warned


def test_an_impossible_move_is_noted_and_the_run_goes_on():
    def hasty(cluster):
        return first_fit(cluster) if len(cluster.queued()) else Place(0, (0,))

    notes = "\n".join(shadow(SMALL, hasty).notes)
    assert "Impossible proposals: " in notes
    assert "Impossible moves of the policy: 5. The first: at minute 0, a is running." in notes


@pytest.mark.parametrize(
    ("policy", "message"),
    [
        (lambda cluster: Wait(), "leaves 3 of 3 jobs unfinished"),
        (lambda cluster: Wait(cluster.now + 60), "leaves 3 of 3 jobs unfinished"),
        (lambda cluster: RestartNode(0), "never waits"),
        (lambda cluster: Place(0, (7,)), "last impossible move was .* no node number 7"),
        (lambda cluster: Place("a", ("fast",)), "a job is an index"),
        (lambda cluster: None, "returned None"),
        (lambda cluster: 1 / 0, r"ZeroDivisionError.*test_traces.py, line"),
        (lambda cluster: cluster.apply(first_fit(cluster)), "changed the cluster"),
        ("worst-fit", "give random, first-fit"),
        ("json:absent", "does not load: AttributeError"),
        ("math:pi", "not a function"),
    ],
)
def test_a_broken_policy_is_explained(policy, message):
    with pytest.raises(TraceError, match=message):
        replay(SMALL, policy)


@pytest.fixture
def command(tmp_path):
    (tmp_path / "nodes.csv").write_text("node,cpus,memory_gb,speed\nslow,9,9,1\n@fast,9,9,9\n")
    rows = ["=1+1,0,9,4,4,@fast,0", "$\\oops{$ 作业,20,90,4,4,@fast,20"]
    text = "\n".join(["job,arrival,duration,cpus,memory_gb,node,start", *rows])
    (tmp_path / "trace.csv").write_text(text, encoding="utf-8")

    def command(mode, *more, trace="trace.csv", policy="first-fit", out="out"):
        paths = [tmp_path / trace, "--nodes", tmp_path / "nodes.csv", "--out", tmp_path / out]
        return CliRunner().invoke(app, [mode, *map(str, paths), "--policy", policy, *more])

    return command


def test_the_command_writes_the_report_and_names_stay_text(command, tmp_path, monkeypatch):
    """The plot labels the second job, whose name matplotlib would refuse as a formula."""
    pytest.importorskip("matplotlib")
    (tmp_path / "chatty.py").write_text(
        "from envserver_mlops.scheduling.baselines import first_fit\n"
        "def policy(cluster):\n    print('thinking')\n    return first_fit(cluster)\n"
    )
    monkeypatch.syspath_prepend(tmp_path)
    result = command("shadow", "--json", policy="chatty:policy")
    figures = json.loads(result.stdout)
    assert figures == json.loads((tmp_path / "out/report.json").read_text())
    assert (figures["jobs"], figures["objectives"]["completion_time"]["difference"]) == (2, 44)
    assert (tmp_path / "out/report.png").read_bytes().startswith(b"\x89PNG")
    with (tmp_path / "out/comparison.csv").open(encoding="utf-8-sig") as file:
        rows = [(row["job"], row["reference_nodes"]) for row in csv.DictReader(file)]
    assert rows == [("'=1+1", "'@fast"), ("$\\oops{$ 作业", "'@fast")]


def test_without_matplotlib_the_figures_are_still_written(command, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    result = command("replay")
    assert (result.exit_code, "Agreement: 0.0%" in result.stdout) == (0, True)
    assert "pip install '.[plots]'" in result.stderr
    assert {path.name for path in (tmp_path / "out").iterdir()} == {"report.json", "comparison.csv"}


@pytest.mark.parametrize(
    ("more", "options", "message"),
    [
        ((), {"trace": "absent.csv"}, "absent.csv: cannot be read"),
        ((), {"trace": "nodes.csv"}, "row 1 (line 2), field 'arrival'"),
        ((), {"policy": "absent:policy"}, "No module named 'absent'"),
        ((), {"out": "nodes.csv"}, "File exists"),
        ((), {"trace": "out/comparison.csv"}, "would overwrite"),
        (("--map", "arrival"), {}, "FIELD=COLUMN"),
    ],
)
def test_an_error_is_one_line_with_status_2(command, more, options, message):
    result = command("replay", *more, **options)
    assert (result.exit_code, result.stdout, result.stderr.count("\n")) == (2, "", 1)
    assert message in result.stderr


def test_a_traces_tasks_hold_each_job_once_and_the_holdout_is_its_end():
    tasks = trace_tasks(TaskSource(SAMPLES / "trace.csv", holdout=0.2))
    whole = load_trace(SAMPLES / "trace.csv", SAMPLES / "nodes.csv", SAMPLES / "faults.csv").world
    assert [job.name for task in tasks for job in task.world.jobs] == [j.name for j in whole.jobs]
    assert [task.split for task in tasks] == ["train"] * 8 + ["test"] * 2
    assert {task.world.jobs[0].arrival for task in tasks} == {0}
    offsets = [job.arrival for job in whole.jobs[::24]]
    ends = {
        round(fault.end + offset, 6)
        for task, offset in zip(tasks, offsets, strict=True)
        for fault in task.world.faults
    }
    assert ends == {round(fault.end, 6) for fault in whole.faults}


@pytest.mark.parametrize(("cpus", "is_told"), [(9, False), (10, True)])
def test_the_prompt_says_when_a_job_cannot_keep_the_load_limit(tmp_path, cpus, is_told):
    (tmp_path / "nodes.csv").write_text("node,cpus,memory_gb\nn1,10,10\n")
    (tmp_path / "trace.csv").write_text(f"job,arrival,duration,cpus,memory_gb\na,0,30,{cpus},1\n")
    (task,) = trace_tasks(TaskSource(tmp_path / "trace.csv"))
    assert ("too large to stay within 90%" in task.prompt) == is_told


def test_a_trace_without_its_nodes_says_where_they_belong(tmp_path):
    (tmp_path / "trace.csv").write_bytes((SAMPLES / "trace.csv").read_bytes())
    for path in (tmp_path / "trace.csv", SAMPLES):
        with pytest.raises(TaskFileError, match=r"nodes\.csv beside it"):
            trace_tasks(TaskSource(path))
