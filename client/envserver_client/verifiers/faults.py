"""Whose fault a bad call to the model is.

A model must not be marked down for the engine's fault, nor escape a low score by causing an error.
"""

import re

import verifiers.v1 as vf

# verifiers answers so at one of its limits, and an engine when the context is full.
_REFUSED = (400, 413)
# The frames in which verifiers reads sampled tokens, then llama.cpp's words for what it rejects.
_UNREADABLE = re.compile(
    r", in (parse_response|response_from_generate)$"
    r"|Failed to parse (input at pos|tool call arguments)"
    r"|model produced output that does not match",
    re.MULTILINE,
)


def is_the_models_fault(status: int, trace: vf.Trace) -> bool:
    return (status in _REFUSED and trace.num_turns > 0) or was_unreadable(trace)


def was_unreadable(trace: vf.Trace) -> bool:
    """Whether the last call failed on what the model wrote, such as a number for a tool's name."""
    error = trace.calls[-1].error if trace.calls else None
    return bool(error and _UNREADABLE.search(f"{error.message}\n{error.traceback}"))


def was_aborted(finish_reason: str, trace: vf.Trace) -> bool:
    """The training client says "stop" for every reason that it does not know, and records none."""
    if "repetition_detection" in trace.agent.config.sampling.model_dump_json():
        return False  # the one such reason that is the model's doing
    return trace.calls[-1].finish_reason is None and finish_reason in ("stop", "abort", "error")
