"""What an episode's captured calls come to, for the journal and for a trainer."""

import json
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any

from openenv.core.harness.capture.contract import to_training_trace
from openenv.core.harness.capture.export import export_session
from openenv.core.harness.capture.graph import TurnNode
from openenv.core.harness.training import TrainingTrace

from envserver.journal.messages import Message
from envserver.rollout.harness.conversation import (
    last_call_of_conversation,
    places_in_conversation,
    reply_of,
    with_sampled_tool_calls,
)
from envserver.rollout.harness.upstream import Answered
from envserver_protocol.requests import Annotation, ModelCall
from envserver_protocol.text import without_pixels

ALL_MASKED = "Every call is masked, as for temperature 0, a forced tool or a response format."


@dataclass(frozen=True)
class Recording:
    annotations: list[Annotation]
    trace: TrainingTrace | None
    why_untrainable: str | None


def recording_of(session: Any, answered: Sequence[Answered]) -> Recording:
    """Takes seconds for a long episode. `session` is OpenEnv's."""
    nodes = with_sampled_tool_calls(session.graph.nodes())
    last = last_call_of_conversation(nodes)
    places = places_in_conversation(last, nodes) if last else {}
    calls = list(zip(nodes, answered, strict=False))
    masked = _retried(nodes, places) | {node.node_id for node, how in calls if not how.freely}
    try:
        trace = _trace_of(session, masked)
    except ValueError as error:
        trace, masks, why = None, {}, f"{str(error).rstrip('.')}."
    else:
        masks = {turn.node_id: turn.loss_mask[len(turn.prompt_token_ids) :] for turn in trace.turns}
        why = ALL_MASKED
    is_trainable = any(map(any, masks.values()))

    annotations = []
    for node, how in calls:
        call = ModelCall(
            prompt_tokens=how.prompt_tokens,
            completion_tokens=how.completion_tokens,
            message_index=places.get(node.node_id),
            messages=None if node.node_id in places else _messages_of(node),
            model=node.model,
            finish_reason=node.finish_reason,
            prompt_token_ids=node.prompt_ids or None,
            completion_token_ids=node.sampled_ids or None,
            logprobs=node.sampled_logprobs,
            loss_mask=masks.get(node.node_id, [0] * len(node.sampled_ids)) or None,
        )
        annotations.append(Annotation(model_calls=[call]))
    whole = Annotation(labels={"trainable": is_trainable})
    if last:
        whole.messages, whole.tools = _messages_of(last), last.request_tools
    return Recording([*annotations, whole], trace, None if is_trainable else why)


def _retried(nodes: Sequence[TurnNode], taken: Collection[str]) -> set[str]:
    """Of calls with one request, all but that in the conversation, or else all but the last.

    OpenEnv finds a retry only where the sampled ids begin the next prompt.
    """
    kept = {
        json.dumps([node.request_messages, node.request_tools], sort_keys=True): node.node_id
        for node in sorted(nodes, key=lambda node: node.node_id in taken)
    }
    return {node.node_id for node in nodes} - set(kept.values())


def _trace_of(session: Any, masked: Collection[str]) -> TrainingTrace:
    """Raises ValueError, with the reason, if it cannot be trained on."""
    if not all(node.sampled_ids and node.prompt_ids for node in session.graph.nodes()):
        raise ValueError("The endpoint gave no token ids.")
    trace = to_training_trace(session.graph, export_session(session))
    for turn in trace.turns:
        if turn.node_id in masked:
            turn.loss_mask = [0] * len(turn.loss_mask)
    return trace


def _messages_of(node: TurnNode) -> list[Message]:
    return list(map(without_pixels, [*node.request_messages, reply_of(node)]))
