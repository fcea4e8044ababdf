"""Evaluate a scheduling policy on a recorded trace, by replay or in shadow.

`load_trace` reads a `Trace`, and `replay` and `shadow` each give a `Report`.
"""

from envserver_mlops.traces.evaluation import replay, shadow
from envserver_mlops.traces.loading import Trace, TraceError, load_trace
from envserver_mlops.traces.plotting import plot
from envserver_mlops.traces.report import Report

__all__ = ["Report", "Trace", "TraceError", "load_trace", "plot", "replay", "shadow"]
