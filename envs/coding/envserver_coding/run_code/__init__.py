"""`POST /run_code`, as SandboxFusion serves it. `RUN_CODE` is the route."""

from envserver import Route
from envserver_coding.run_code.running import run_code
from envserver_coding.run_code.wire import RunCodeRequest

# verl tries again after this status alone, and takes any other for a failed test.
RUN_CODE = Route(
    RunCodeRequest, run_code, fault_status=504, fault_fields={"status": "SandboxError"}
)
