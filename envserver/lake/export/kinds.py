"""The rows of each kind of export that takes one episode at a time. They are in TRL's formats."""

from collections.abc import Iterator

from envserver.lake.export.conversations import Conversation, as_plain_text, from_steps
from envserver.lake.export.source import ABOUT, Source, about
from envserver.lake.store.causes import error_kind_of
from envserver.lake.store.rows import Row
from envserver_protocol.requests import ModelCall

# One that broke a constraint has passed its verifier, and earns 0.
_SUCCESS = "result = 'passed' AND reward > 0"
_TOKENS = {"prompt_token_ids", "completion_token_ids", "logprobs", "loss_mask"}


def sft(source: Source) -> Iterator[Row]:
    wanted = source.wanted
    has_own_bar = wanted.result or wanted.min_reward is not None or wanted.max_reward is not None
    episodes = source.distinct_episodes("true" if has_own_bar else _SUCCESS)
    for episode, conversation in source.conversations(episodes):
        more = about(episode, conversation)
        if not source.options.by_turn:
            yield {"messages": conversation.before(len(conversation.turns)), **more}
            continue
        for number, turn in enumerate(conversation.turns):
            yield {"prompt": conversation.before(number), "completion": [turn.said], **more}


def kto(source: Source) -> Iterator[Row]:
    episodes = source.distinct_episodes("reward IS NOT NULL", "result")
    for episode, conversation in source.conversations(episodes):
        label = _is_success(episode)
        yield {**_split(conversation, 0), "label": label, **about(episode, conversation)}


def recovery(source: Source) -> Iterator[Row]:
    """The prompt ends with the last error, so a model learns the way out and not the way in."""
    episodes = source.distinct_episodes(f"{_SUCCESS} AND (failed_steps > 0 OR parent_steps > 0)")
    for episode, conversation in source.conversations(episodes):
        failed = [
            (number, kind)
            for number, turn in enumerate(conversation.turns[:-1])
            for step in turn.steps
            if (kind := error_kind_of(step)) not in (None, "transport_error")
        ]
        if failed:
            number, kind = failed[-1]
            rows = {**_split(conversation, number + 1), "error_kind": kind}
            yield rows | about(episode, conversation)


def steps(source: Source) -> Iterator[Row]:
    """A step is good if a fork from just after it has passed; with no fork, if its episode has."""
    episodes = source.stream(f"""
        SELECT {", ".join(ABOUT)}, result, coalesce(parent_steps, 0) AS shared, forks
        FROM chosen LEFT JOIN (
            SELECT parent_id AS trajectory_id, list(point) AS forks FROM (
                SELECT parent_id, {{
                    'step': parent_steps, 'value': avg(outcome), 'count': count(*),
                    'passed': bool_or({_SUCCESS})
                }} AS point
                FROM episodes WHERE parent_id IS NOT NULL AND reward IS NOT NULL AND aside IS NULL
                GROUP BY parent_id, parent_steps
            ) GROUP BY parent_id
        ) USING (trajectory_id)
        WHERE reward IS NOT NULL OR forks IS NOT NULL ORDER BY trajectory_id
    """)
    for episode, attached in source.conversations(episodes):
        conversation = from_steps(attached.trajectory)
        forks = {point["step"]: point for point in episode["forks"] or ()}
        last = len(conversation.turns) if episode["reward"] is not None else max(forks)
        numbers = range(episode["shared"] + 1, last + 1)
        # Whatever led to a success was good, unless it was itself an error.
        good_until = max((step for step, point in forks.items() if point["passed"]), default=0)
        good_until = last if _is_success(episode) else good_until
        turns = conversation.turns[episode["shared"] : last]
        if turns:
            yield {
                "prompt": as_plain_text(conversation.before(episode["shared"])),
                "completions": [as_plain_text(turn.messages) for turn in turns],
                "labels": [
                    forks[number]["passed"]
                    if number in forks
                    else number <= good_until and not error_kind_of(turn.steps[0])
                    for number, turn in zip(numbers, turns, strict=True)
                ],
                "values": [forks[n]["value"] if n in forks else None for n in numbers],
                "continuations": [forks[n]["count"] if n in forks else 0 for n in numbers],
                **about(episode, conversation),
            }


def distill(source: Source) -> Iterator[Row]:
    """One row for each reply of the student's, right or wrong, with the ids that it sampled."""
    for episode, conversation in source.conversations(source.episodes()):
        whole, more = conversation.trajectory.token_ids, about(episode, conversation)
        numbers = range(conversation.shared_turns, len(conversation.turns))
        for number in numbers:
            turn = conversation.turns[number]
            yield {
                "prompt": conversation.before(number),
                "completion": [turn.said],
                **(turn.call or ModelCall()).model_dump(include=_TOKENS),
                "token_ids": whole if number == numbers[-1] else None,
                **more,
            }
        for call in conversation.trajectory.model_calls:
            if call.messages:  # a harness's subagent, summary or retry
                aside = {"prompt": call.messages[:-1], "completion": call.messages[-1:]}
                yield {**aside, **call.model_dump(include=_TOKENS), "token_ids": None, **more}


def _is_success(episode: Row) -> bool:
    return bool(episode["result"] == "passed" and episode["reward"] > 0)


def _split(conversation: Conversation, turn: int) -> Row:
    return {"prompt": conversation.before(turn), "completion": conversation.since(turn)}
