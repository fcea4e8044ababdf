"""Finds the episode's conversation among its calls, some of which the agent may have made up."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from openenv.core.harness.capture.graph import TurnNode

from envserver.journal.messages import Message, in_template_form


def with_sampled_tool_calls(calls: Sequence[TurnNode]) -> list[TurnNode]:
    """A harness may rewrite a bad tool call, as OpenCode does. Its id tells what was sampled."""
    by_id = defaultdict(list)
    for call in calls:
        for each in call.response_message.get("tool_calls") or ():
            by_id[each.get("id")].append((call.index, each))

    def restored(message: Message, index: int) -> Message:
        sent = message.get("tool_calls") or []
        sampled = [by_id.get(each.get("id"), []) for each in sent]
        if not sent or not all(len(found) == 1 and found[0][0] < index for found in sampled):
            return message
        return {**message, "tool_calls": [found[0][1] for found in sampled]}

    return [
        replace(
            call, request_messages=[restored(each, call.index) for each in call.request_messages]
        )
        for call in calls
    ]


def last_call_of_conversation(calls: Sequence[TurnNode], since: int = 0) -> TurnNode | None:
    """Of the requests whose assistant turns were all sampled, the one with the most.

    The first `since` calls are passed over, and so is what lies within another conversation.
    """
    last = _last_of_longest(calls, since)
    while last is not None and (resumed := _resumed_after(last, calls)) is not None:
        last = _last_of_longest(calls, resumed.index)
    return last


def answering_call(calls: Sequence[TurnNode], since: int) -> TurnNode | None:
    """The conversation's last, unless the harness went on from a summary of it."""
    if (last := last_call_of_conversation(calls, since)) is None:
        return None
    opening = _opening_of(last, calls)
    going_on = (
        call
        for call in reversed(calls[last.index :])
        if call.n_tools
        and call.request_tools == opening.request_tools
        and call.request_messages[:1] == opening.request_messages[:1]
    )
    return next(going_on, last)


def _opening_of(last: TurnNode, calls: Sequence[TurnNode]) -> TurnNode:
    return next(call for call in calls if _begins(last, call))


def _resumed_after(last: TurnNode, calls: Sequence[TurnNode]) -> TurnNode | None:
    """The latest call of a conversation that waited for this one, as an agent for its subagent."""
    start = _opening_of(last, calls).index
    waiting = [call for call in calls[:start] if call.response_message.get("tool_calls")]
    return next(
        (
            call
            for call in reversed(calls[last.index + 1 :])
            if any(
                _begins(call, each) and len(_turns_in(call)) > len(_turns_in(each))
                for each in waiting
            )
            and _was_sampled(call, calls)
        ),
        None,
    )


def _last_of_longest(calls: Sequence[TurnNode], since: int) -> TurnNode | None:
    ranked = sorted(
        calls[since:], key=lambda call: (-len(_turns_in(call)), not call.n_tools, call.index)
    )
    first = next((call for call in ranked if _was_sampled(call, calls)), None)
    if first is None:
        return None
    # A harness that drops a reply asks again, with the same messages or with a complaint.
    return next(
        call
        for call in reversed(calls)
        if _begins(call, first)
        and call.request_tools == first.request_tools
        and _was_sampled(call, calls)
    )


def places_in_conversation(last: TurnNode, calls: Sequence[TurnNode]) -> dict[str, int]:
    """By node id, where the replies that the harness took stand among the messages."""
    messages = last.request_messages
    taken = {
        place: call.node_id
        for call in calls[: last.index]
        if (place := len(call.request_messages)) < len(messages)
        and _begins(last, call)
        and _repeats(messages[place], reply_of(call))
    }
    return {node_id: place for place, node_id in taken.items()} | {last.node_id: len(messages)}


def reply_of(call: TurnNode) -> Message:
    return {"role": "assistant", **call.response_message}


def _turns_in(call: TurnNode) -> list[Message]:
    return [message for message in call.request_messages if message["role"] == "assistant"]


def _begins(call: TurnNode, earlier: TurnNode) -> bool:
    opening = earlier.request_messages
    return bool(call.request_messages[: len(opening)] == opening)


def _was_sampled(call: TurnNode, calls: Sequence[TurnNode]) -> bool:
    # One iterator for all turns, so that each needs a reply of its own, in order.
    replies = map(reply_of, calls[: call.index])
    return all(any(_repeats(turn, reply) for reply in replies) for turn in _turns_in(call))


def _repeats(turn: Message, reply: Message) -> bool:
    """A harness may respace a reply, encode its arguments again or leave parts out, but not add."""
    turn, reply = in_template_form(turn), in_template_form(reply)
    sampled = _unspaced(reply.get("reasoning_content") or reply.get("reasoning"))
    sampled += _unspaced(reply["content"])
    texts = (turn.get(key) for key in ("reasoning", "reasoning_content", "content"))
    functions = _functions_in(reply)
    # Arguments that are no JSON object cannot be sent back in every API.
    functions += [{**f, "arguments": {}} for f in functions if not isinstance(f["arguments"], dict)]
    return (
        turn["role"] == "assistant"
        and all(_unspaced(text) in sampled for text in texts)
        and all(function in functions for function in _functions_in(turn))
    )


def _unspaced(text: object) -> str:
    return "".join(str(text or "").split())


def _functions_in(message: Message) -> list[dict[str, Any]]:
    return [call["function"] for call in message.get("tool_calls", ())]
