"""SandboxFusion's request and reply."""

from typing import Literal, Self

from pydantic import Base64Bytes, BaseModel, Field, field_validator

from envserver.toolkit import TimedRun
from envserver_coding.run_code.runners import RUNNERS

LONGEST_S = 3600
LARGEST_MB = 2**20


class RunCodeRequest(BaseModel):
    code: str
    language: str
    stdin: str | None = None
    compile_timeout: float = Field(default=10, gt=0, le=LONGEST_S)
    run_timeout: float = Field(default=10, gt=0, le=LONGEST_S)
    memory_mb: int = Field(default=-1, le=LARGEST_MB, alias="memory_limit_MB")
    files: dict[str, Base64Bytes | None] = {}
    fetch_files: list[str] = []

    @field_validator("language")
    @classmethod
    def _has_a_runner(cls, language: str) -> str:
        if language not in RUNNERS:
            raise ValueError(f"choose from {', '.join(RUNNERS)}")
        return language


class CommandRun(BaseModel):
    status: Literal["Finished", "TimeLimitExceeded"]
    execution_time: float
    return_code: int | None
    stdout: str
    stderr: str

    @classmethod
    def of(cls, ended: TimedRun) -> Self:
        stderr, result = ended.stderr_tail, ended.result
        if ended.output_exceeded:
            stderr += "\n[Stopped, since it wrote too much.]"
        if result.out_of_memory:
            stderr += "\n[Out of memory.]"
        return cls(
            status="TimeLimitExceeded" if ended.timed_out else "Finished",
            execution_time=result.seconds,
            # It may have ended by itself before it could be stopped.
            return_code=None if ended.timed_out else result.exit_code or int(ended.output_exceeded),
            stdout=ended.output.decode(errors="replace"),
            stderr=stderr,
        )


class RunCodeReply(BaseModel):
    status: Literal["Success", "Failed", "SandboxError"]
    message: str = ""
    compile_result: CommandRun | None = None
    run_result: CommandRun | None = None
    executor_pod_name: None = None
    files: dict[str, str] = {}
