"""`envserver synth`"""

import functools
import itertools
import os
import time
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Annotated

import typer

from envserver.cli import options
from envserver.cli.check import Repeats, Strict
from envserver.cli.options import DEFAULT_DATA, option
from envserver.cli.output import counted, print_json, progress_bar, say, warn
from envserver.cli.policies import Sampling, read_sampling
from envserver.cli.running import run_until_stopped, warn_of_weak_limits
from envserver.lake.location import open_journal
from envserver.llm.endpoint import Endpoint
from envserver.synth.agent.briefs import from_description, from_trajectory
from envserver.synth.agent.judge import WRITERS_KEY, judge_at
from envserver.synth.agent.making import Commission, write_tasks
from envserver.synth.repo.making import Order, make_repairs
from envserver.synth.repo.suite import suite_of
from envserver.synth.workshop import Settings, Workshop, checked_packages, open_workshop
from envserver_protocol.errors import EnvserverError

synth = typer.Typer(no_args_is_help=True, help="Make tasks that pass `check`, as Harbor folders.")

Out = Annotated[Path, typer.Option("--out", help="The folder to add tasks to.", metavar="DIR")]
Packages = Annotated[
    list[str] | None,
    option("--package", "A Python package for the tasks. Repeat it for more.", metavar="NAME"),
]
TestCommand = Annotated[
    str | None,
    option("--test-command", "It writes JUnit XML to {junit}. By default, pytest.", metavar="LINE"),
]
Protect = Annotated[
    list[str] | None,
    option("--protect", "More paths that belong to the tests, as a pattern.", metavar="GLOB"),
]
Commits = Annotated[int, option("--commits", "Try so many of the newest.", min=0, metavar="N")]
NoMutations = Annotated[bool, option("--no-mutations", "Make tasks only from commits.")]
Descriptions = Annotated[
    list[str] | None,
    typer.Argument(metavar="DESCRIPTION...", help="What a task should be about."),
]
Trajectories = Annotated[
    list[str] | None,
    option("--trajectory", "A failed episode to learn from. Repeat it for more.", metavar="ID"),
]
Policy = Annotated[str, option("--policy", "An OpenAI-compatible endpoint.", metavar="URL")]
Model = Annotated[str, option("--model", "The name there of the writer.", metavar="NAME")]
Drafts = Annotated[
    int | None,
    option(
        "--count", "Tasks to write. By default, one for each subject.", "-n", min=1, metavar="N"
    ),
]
Repairs = Annotated[int, option("--repairs", "How often a task may be repaired.", min=0)]
JudgePolicy = Annotated[
    str | None, option("--judge-policy", "The judge's endpoint, if another.", metavar="URL")
]
JudgeModel = Annotated[
    str | None, option("--judge-model", "The judge's name, if another.", metavar="NAME")
]
Tries = Annotated[int, option("--tries", "How often the judge plays each task.", min=0)]


@synth.command()
def repo(
    path: Annotated[Path, typer.Argument(metavar="PATH", help="A git repository, or a folder.")],
    out: Out,
    count: Annotated[int, option("--count", "Tasks to add.", "-n", min=1, metavar="N")] = 20,
    test_command: TestCommand = None,
    packages: Packages = None,
    protect: Protect = None,
    commits: Commits = 200,
    no_mutations: NoMutations = False,
    seed: Annotated[int, option("--seed", "Decides the mutations and their order.", min=0)] = 0,
    repeats: Repeats = 5,
    limit: options.LimitSettings = None,
    backend: options.Backend = "auto",
    image: options.Image = None,
    images: options.Images = None,
    data: options.Data = DEFAULT_DATA,
    as_json: options.Json = False,
) -> None:
    """Make repair tasks from a repository's commits, and by changing its Python code.

    Exits with 1 if it adds none.
    """
    if not (top := path.expanduser().resolve()).is_dir():
        raise EnvserverError(f"{path} is not a folder. Clone or unpack the repository first.")
    if top == (out := out.expanduser().resolve()):
        raise EnvserverError("--out must be another folder than the repository.")
    suite = suite_of(test_command, checked_packages(packages), protect or [])
    order = Order(top, suite, count, commits, not no_mutations, seed)
    settings = Settings(out, data, backend, image, images, options.read_limits(limit), repeats)
    _make(functools.partial(make_repairs, order=order), settings, count, as_json)


@synth.command()
def agent(
    out: Out,
    policy: Policy,
    model: Model,
    descriptions: Descriptions = None,
    trajectories: Trajectories = None,
    count: Drafts = None,
    sampling: Sampling = None,
    repairs: Repairs = 3,
    judge_policy: JudgePolicy = None,
    judge_model: JudgeModel = None,
    tries: Tries = 4,
    packages: Packages = None,
    repeats: Repeats = 5,
    strict: Strict = False,
    limit: options.LimitSettings = None,
    backend: options.Backend = "auto",
    image: options.Image = None,
    images: options.Images = None,
    data: options.Data = DEFAULT_DATA,
    lake: options.Lake = None,
    as_json: options.Json = False,
) -> None:
    """Have a model write tasks, from descriptions or failed episodes, and repair them.

    A judge plays each to estimate its difficulty. Exits with 1 if it adds none.
    """
    for flag, url in {"--policy": policy, "--judge-policy": judge_policy or policy}.items():
        if not url.startswith(("http://", "https://")):
            raise EnvserverError(f"{flag} takes the http URL of a model's endpoint.")
    journal = open_journal(data.expanduser(), lake)
    briefs = [from_description(each) for each in descriptions or ()]
    briefs += [from_trajectory(journal, each) for each in trajectories or ()]
    if not briefs:
        raise EnvserverError("Give a description of the task, or a failed --trajectory.")
    briefs = list(itertools.islice(itertools.cycle(briefs), count or len(briefs)))
    fields = read_sampling(sampling)
    judge = judge_at(judge_policy or policy, judge_model or model, fields, tries, policy)
    commission = Commission(
        briefs,
        Endpoint(policy, os.environ.get(WRITERS_KEY)),
        {**fields, "model": model},
        checked_packages(packages),
        repairs,
        judge if tries else None,
    )
    out, limits = out.expanduser().resolve(), options.read_limits(limit)
    settings = Settings(out, data, backend, image, images, limits, repeats, strict)
    _make(functools.partial(write_tasks, commission=commission), settings, len(briefs), as_json)


def _make(
    work: Callable[[Workshop], Awaitable[None]], settings: Settings, count: int, as_json: bool
) -> None:
    async def make_all() -> Workshop:
        with progress_bar("Making tasks", count) as advance:
            async with open_workshop(settings, advance) as workshop:
                warn_of_weak_limits(workshop.manager.backend)
                await work(workshop)
                return workshop

    started = time.monotonic()
    workshop = run_until_stopped(make_all())
    made, with_warnings = workshop.collection, workshop.with_warnings
    seconds = time.monotonic() - started
    if as_json:
        found = {"tasks": len(made.accepted), "accepted": made.accepted, "rejected": made.rejected}
        paths = {"out": made.folder, "review": made.review_list}
        print_json({**found, "with_warnings": with_warnings, "seconds": seconds, **paths})
    else:
        added = counted(len(made.accepted), "task")
        say(f"{added} added to {made.folder} in {seconds:.0f} s; {len(made.rejected)} rejected.")
    if with_warnings:
        warn(f"The audit warns of {counted(len(with_warnings), 'task')}. See each provenance.json.")
    if len(made.accepted) < count:
        warn(f"{counted(count, 'task')} had been asked for, but no more passed.")
    if made.rejected:
        warn(f"The reasons are in {made.review_list}")
    raise typer.Exit(0 if made.accepted else 1)
