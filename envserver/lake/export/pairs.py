"""Pairs of a better and a worse episode that began alike, for DPO."""

from collections import defaultdict, deque
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from envserver.lake.export.conversations import Conversation, from_steps
from envserver.lake.export.source import ABOUT, Source, about
from envserver.lake.filters import label
from envserver.lake.likeness import by_task
from envserver.lake.store.rows import Row
from envserver.lake.store.sketches import likeness

NEAREST_OF = 32
MARGIN = 1e-9


class Pair(NamedTuple):
    chosen: Row
    rejected: Row
    shared_steps: int


def dpo(source: Source) -> Iterator[Row]:
    episodes = source.stream(f"""
        SELECT {", ".join(ABOUT)}, result, seed, parent_id, parent_steps, calls_hash, sketch,
            grades[-1].environment_version || ' ' || grades[-1].task_version AS grader,
            [variety::VARCHAR, harness, {label("system_prompt")}]::VARCHAR AS setting
        FROM chosen WHERE reward IS NOT NULL
        ORDER BY environment, task_id, reward DESC, steps, trajectory_id
    """)
    pair_up = _fork_pairs if source.options.pairs == "forks" else _task_pairs
    is_hard = source.options.pairs == "hard"
    pairs = (
        {**{name: chosen[name] for name in ABOUT}, "shared_steps": shared_steps}
        | {"rejected_id": rejected["trajectory_id"], "rejected_reward": rejected["reward"]}
        for task in by_task(episodes)
        for graded_alike in _grouped(task, "grader", "setting")
        for chosen, rejected, shared_steps in pair_up(graded_alike, is_hard)
    )
    # In the order of the store, where one read then serves many.
    for pair, better in source.conversations(source.tables.sorted(pairs, "trajectory_id")):
        worse = source.conversation(pair["rejected_id"])
        if worse is not None and (pair["shared_steps"] or worse.opening == better.opening):
            sides = _sides(better, worse, pair["shared_steps"])
            if sides["chosen"] and sides["rejected"] and sides["chosen"] != sides["rejected"]:
                rejected = {name: pair[name] for name in ("rejected_id", "rejected_reward")}
                yield {**sides, **about(pair, better), **rejected}


def _sides(better: Conversation, worse: Conversation, shared_steps: int) -> Row:
    if not all(_has_turn_after(each, shared_steps) for each in (better, worse)):
        better, worse = from_steps(better.trajectory), from_steps(worse.trajectory)
    first, second = (each.turns_for(shared_steps) for each in (better, worse))
    return {
        "prompt": better.before(first),
        "chosen": better.since(first),
        "rejected": worse.since(second),
    }


def _has_turn_after(conversation: Conversation, steps: int) -> bool:
    before = conversation.turns[: conversation.turns_for(steps)]
    return sum(len(turn.steps) for turn in before) == steps


def _task_pairs(episodes: list[Row], is_hard: bool) -> Iterator[Pair]:
    """Those of one seed are paired first, since a seed may change the task."""
    left = []
    for of_one_seed in _grouped(episodes, "seed"):
        pairs = list(_matched(of_one_seed, 0, is_hard))
        yield from pairs
        left += [] if pairs else of_one_seed
    yield from _matched(left, 0, is_hard)


def _fork_pairs(episodes: list[Row], is_hard: bool) -> Iterator[Pair]:
    """A parent that went on is one more continuation."""
    by_id = {episode["trajectory_id"]: episode for episode in episodes}
    forks = [episode for episode in episodes if episode["parent_id"]]
    for siblings in _grouped(forks, "parent_id", "parent_steps"):
        parent = by_id.get(siblings[0]["parent_id"])
        yield from _matched(
            [*siblings, *filter(None, [parent])], siblings[0]["parent_steps"], is_hard
        )


def _matched(episodes: list[Row], shared_steps: int, is_hard: bool) -> Iterator[Pair]:
    """Each is used once, the best first. Equal calls that were scored differently teach nothing."""
    distinct = [same[0] for same in _grouped(episodes, "calls_hash") if _is_steady(same)]
    ranked = sorted(distinct, key=lambda episode: -episode["reward"])
    if is_hard:
        failures = [episode for episode in reversed(ranked) if episode["result"] == "failed"]
        for chosen in (episode for episode in ranked if episode["result"] == "passed"):
            if rejected := _nearest(chosen, failures):
                yield Pair(chosen, rejected, shared_steps)
        return
    left = deque(ranked)
    while left and left[0]["reward"] > left[-1]["reward"] + MARGIN:
        yield Pair(left.popleft(), left.pop(), shared_steps)


def _nearest(chosen: Row, failures: list[Row]) -> Row | None:
    """Takes from `failures`, whose best come last, the one that most resembles `chosen`."""
    sketch = bytes.fromhex(chosen["sketch"])
    indices = range(len(failures))[-NEAREST_OF:]
    nearness = {
        index: (failure["reward"], likeness(sketch, bytes.fromhex(failure["sketch"])))
        for index in indices
        if (failure := failures[index])["reward"] < chosen["reward"] - MARGIN
    }
    return failures.pop(max(nearness, key=nearness.__getitem__)) if nearness else None


def _is_steady(same_calls: list[Row]) -> bool:
    return len({episode["result"] for episode in same_calls}) == 1


def _grouped(episodes: Iterable[Row], *columns: str) -> list[list[Row]]:
    groups = defaultdict(list)
    for episode in episodes:
        groups[tuple(episode[column] for column in columns)].append(episode)
    return list(groups.values())
