"""The columns of each table, which `docs/lake-format.md` explains.

Users keep these files for years. A column may be added; any other change needs a new format.
There are no maps, since `datasets` cannot read them: JSON text stands in.
"""

import pyarrow as pa

from envserver.lake.store.files import FORMAT
from envserver.lake.store.segments import Table

_TEXT, _WHOLE, _REAL, _TIME = pa.string(), pa.int64(), pa.float64(), pa.timestamp("us", "UTC")
_TEXTS = pa.list_(_TEXT)
_GRADE = {
    "time": _TIME,
    "graded_by": _TEXT,
    "environment_version": _TEXT,
    "task_version": _TEXT,
    "reward": _REAL,
    "outcome": _REAL,
}
_RELABEL = {
    "time": _TIME,
    "model": _TEXT,
    "tokens": _WHOLE,
    "logprob": _REAL,
    "old_logprob": _REAL,
    "weight": _REAL,
}
_COLUMNS: dict[Table, dict[str, pa.DataType]] = {
    "episodes": {
        "trajectory_id": _TEXT,
        "episode_id": _TEXT,
        "parent_id": _TEXT,
        "parent_steps": _WHOLE,
        "started": _TIME,
        "seconds": _REAL,
        "environment": _TEXT,
        "environment_version": _TEXT,
        "task_id": _TEXT,
        "task_version": _TEXT,
        "task_kind": _TEXT,
        "split": _TEXT,
        "level": _WHOLE,
        "seed": _WHOLE,
        "backend": _TEXT,
        "variety": _WHOLE,
        "harness": _TEXT,
        "model": _TEXT,
        "run": _TEXT,
        "group_id": _TEXT,
        "training_step": _WHOLE,
        "labels": _TEXT,
        "aside": _TEXT,
        "status": _TEXT,
        "reason": _TEXT,
        "result": _TEXT,
        "reward": _REAL,
        "outcome": _REAL,
        "parts": _TEXT,
        "explanation": _TEXT,
        "integrity": _TEXT,
        "grades": pa.list_(pa.struct(_GRADE)),
        "weight": _REAL,
        "relabels": pa.list_(pa.struct(_RELABEL)),
        "steps": _WHOLE,
        "failed_steps": _WHOLE,
        "tools_offered": _TEXTS,
        "tools_used": _TEXTS,
        "error_kinds": _TEXTS,
        "cause": _TEXT,
        "submission_hash": _TEXT,
        "calls_hash": _TEXT,
        "sketch": _TEXT,
        "cpu_s": _REAL,
        "prompt_tokens": _WHOLE,
        "completion_tokens": _WHOLE,
        "record_bytes": _WHOLE,
        "blob_bytes": _WHOLE,
        "revision": _WHOLE,
        "segment": _TEXT,
    },
    "steps": {
        "trajectory_id": _TEXT,
        "step": _WHOLE,
        "time": _TIME,
        "tool_name": _TEXT,
        "arguments": _TEXT,
        "output": _TEXT,
        "error_kind": _TEXT,
        "exit_code": _WHOLE,
        "reward": _REAL,
        "seconds": _REAL,
        "cpu_s": _REAL,
        "files": _TEXTS,
        "images": _TEXTS,
        "segment": _TEXT,
    },
    "records": {"trajectory_id": _TEXT, "blobs": _TEXTS, "lines": pa.large_string()},
    "index": {"first_id": _TEXT, "last_id": _TEXT, "grams": pa.binary()},
}
SCHEMAS = {
    table: pa.schema(columns, metadata={"envserver.lake.format": str(FORMAT)})
    for table, columns in _COLUMNS.items()
}
