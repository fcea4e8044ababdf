"""One Space on the Hub. Its methods raise PushError."""

import contextlib
import re
import time
from collections.abc import Callable, Mapping

from envserver_client.spaces import FAILED_STAGES, visibility_of
from envserver_hub.contents import MARK
from envserver_hub.errors import PushError
from envserver_hub.repository import HubRepository

BUILD_WITHIN_S = 3600
# Just after a commit, the Hub still reports how the build before it ended.
NOTICED_WITHIN_S = 30
LONGEST_POLL_S = 5
LOG_LINES = 200
NO_BACKEND = re.compile(r"The\s+process\s+backend\s+is\s+unavailable")
NO_SANDBOX = (
    "was built, but no sandbox can start on the Hub's machine, and envserver runs nothing without "
    "one. A Space needs a kernel with Landlock, which only the Hub can give it. Your environment "
    "is not at fault: serve it on a machine of your own, with `envserver serve`."
)


class HubSpace(HubRepository):
    kind = "space"
    noun = "Space"
    mark = MARK
    reveals = "the tests and solutions"
    sdk = "docker"

    def visibility(self) -> str:
        return visibility_of(self._api.space_info(self.name), self._api)

    def open_to_all(self, report: Callable[[str], None]) -> None:
        """A protected one is open already, and its owner has chosen to hide its files."""
        with self._explaining("Looking it up"):
            is_protected = self.visibility() == "protected"
        if is_protected:
            report("It stays protected: anyone can play it, and its files are hidden.")
        else:
            report("With --public, anyone can play it, and read its tests and solutions.")
            self.make_public()

    def configure(self, variables: Mapping[str, str], secrets: Mapping[str, str]) -> None:
        with self._explaining("Setting its variables"):
            for name, value in variables.items():
                self._api.add_space_variable(self.name, name, value)
            for name, value in secrets.items():
                self._api.add_space_secret(self.name, name, value)

    def wait_until_running(self, commit: str, report: Callable[[str], None]) -> None:
        started, pause_s, last_stage, has_begun = time.monotonic(), 0.1, None, False
        while (waited_s := time.monotonic() - started) < BUILD_WITHIN_S:
            with self._explaining("Waiting for its build"):
                runtime = self._api.get_space_runtime(self.name)
            stage = runtime.raw["stage"]
            has_begun |= "BUILDING" in stage or "STARTING" in stage
            if has_begun or runtime.raw.get("sha") == commit or waited_s > NOTICED_WITHIN_S:
                if stage != last_stage:
                    report(f"The Space is {(last_stage := stage).lower().replace('_', ' ')}.")
                if stage in ("RUNNING", "SLEEPING", "STOPPED"):  # playing wakes it
                    return
                if stage in FAILED_STAGES:
                    log = self.print_log(report, build=stage != "RUNTIME_ERROR")
                    cause = runtime.raw.get("errorMessage") or "See its log above."
                    if NO_BACKEND.search(log + cause):
                        raise PushError(f"{self.name} {NO_SANDBOX}")
                    raise PushError(f"{self.name} did not start ({stage}). {cause}")
            time.sleep(pause_s := min(pause_s * 1.5, LONGEST_POLL_S))
        raise PushError(f"{self.name} is not running after an hour. Look at {self.url}")

    def print_log(self, report: Callable[[str], None], *, build: bool) -> str:
        """Gives its end, if that could be fetched."""
        if not hasattr(self._api, "fetch_space_logs"):  # as beside transformers 4
            report(f"  This huggingface_hub is too old to fetch the log. Read it at {self.url}")
            return ""
        lines = []
        with contextlib.suppress(PushError), self._explaining("Reading its log"):
            lines = list(self._api.fetch_space_logs(self.name, build=build))[-LOG_LINES:]
        for line in lines:
            report(f"  {line.rstrip()}")
        return "\n".join(lines)
