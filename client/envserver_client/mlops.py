"""The typed clients of `mlops`. `make clients` writes this file from its tools."""

from envserver_client.env import AsyncClient, BlockingClient
from envserver_client.results import Fields, ResetObservation, ToolStep


class ToolResult(Fields):
    text: str
    truncated: bool


class CommandResult(Fields):
    text: str
    truncated: bool
    exit_code: int
    timed_out: bool
    out_of_memory: bool


class MlopsEnv(BlockingClient[ResetObservation]):
    """Schedule jobs on a cluster, repair a project's dependencies, diagnose a training pipeline,
    or tune and release a model. Each world is generated, with faults injected.
    """

    _environment = "mlops"

    def inspect(self) -> ToolStep[ToolResult]:
        """Show the nodes, the queued jobs and the running jobs."""
        return self.call("inspect")

    def place(self, job: str, nodes: list[str]) -> ToolStep[ToolResult]:
        """Start a queued job.

        Args:
            job: Its name.
            nodes: The names of as many nodes as it spans, usually one.
        """
        return self.call("place", job=job, nodes=nodes)

    def wait(self, until: float | None = None) -> ToolStep[ToolResult]:
        """Let time pass until a job arrives or fails, a fault begins, or a queued job finds
        room.

        Args:
            until: A minute to run to instead, whatever happens on the way.
        """
        return self.call("wait", until=until)

    def migrate(self, job: str, nodes: list[str]) -> ToolStep[ToolResult]:
        """Move a running job, with its progress.

        Args:
            job: Its name.
            nodes: The names of all the nodes that it is to run on.
        """
        return self.call("migrate", job=job, nodes=nodes)

    def restart(self, job: str = "", node: str = "") -> ToolStep[ToolResult]:
        """Restart a job, which ends its leak, or a node, which clears its disk. Give one of
        them.

        Args:
            job: The name of a running job.
            node: The name of a node. Its jobs are restarted too.
        """
        return self.call("restart", job=job, node=node)

    def logs(self, about: str = "", lines: int = 30) -> ToolStep[ToolResult]:
        """Read the end of the cluster's log.

        Args:
            about: The name of a job or a node, for its lines alone.
            lines: How many to show.
        """
        return self.call("logs", about=about, lines=lines)

    def metrics(self) -> ToolStep[ToolResult]:
        """Show the penalty so far by its parts, each node's load, and jobs whose memory grows."""
        return self.call("metrics")

    def bash(self, command: str, timeout_s: float | None = None) -> ToolStep[CommandResult]:
        """Run a bash command, with no input. Most tasks have no network.

        The current folder, variables, functions and options carry over, except `set -e`.

        Args:
            command: The command. It may have several lines.
            timeout_s: Seconds after which it is killed, if sooner than the usual limit.
        """
        return self.call("bash", command=command, timeout_s=timeout_s)

    def read_file(self, path: str) -> ToolStep[ToolResult]:
        """Read a text file.

        Args:
            path: Absolute, or relative to the folder that you started in.
        """
        return self.call("read_file", path=path)

    def write_file(self, path: str, content: str) -> ToolStep[ToolResult]:
        """Create or replace a file, and the folders above it.

        Args:
            path: Absolute, or relative to the folder that you started in.
            content: The file's whole text.
        """
        return self.call("write_file", path=path, content=content)

    def edit_file(self, path: str, old: str, new: str) -> ToolStep[ToolResult]:
        """Replace one piece of text in a file.

        Args:
            path: Absolute, or relative to the folder that you started in.
            old: The exact text to replace. It must occur exactly once.
            new: What takes its place.
        """
        return self.call("edit_file", path=path, old=old, new=new)

    def terminal(self, input: str = "", wait_s: float = 2) -> ToolStep[ToolResult]:
        """Type into an interactive shell that stays open, for interactive or full-screen
        programs.

        Args:
            input: What to type. Enter follows, unless it ends in a control key such as \\u0003
                (Ctrl-C). Leave it empty to see more output.
            wait_s: Seconds to wait if the shell's prompt does not come back sooner.
        """
        return self.call("terminal", input=input, wait_s=wait_s)

    def train(
        self,
        epochs: int,
        learning_rate: float,
        weight_decay: float | None = None,
        dropout: float | None = None,
    ) -> ToolStep[ToolResult]:
        """Start a training run, and read its validation loss after each epoch.

        Args:
            epochs: How long to train. They are taken from the budget.
            learning_rate: Too high a rate diverges.
            weight_decay: Only if the task names it.
            dropout: Only if the task names it.
        """
        return self.call(
            "train",
            epochs=epochs,
            learning_rate=learning_rate,
            weight_decay=weight_decay,
            dropout=dropout,
        )

    def resume_run(self, run: int, epochs: int) -> ToolStep[ToolResult]:
        """Train a run further, with the same settings.

        Args:
            run: Its number.
            epochs: How many more. They are taken from the budget.
        """
        return self.call("resume_run", run=run, epochs=epochs)

    def shift_traffic(self, run: int, percent: int, hours: int = 1) -> ToolStep[ToolResult]:
        """Serve a share of the traffic with a run's model, and read the A/B figures so far.

        Args:
            run: Its number, which must be the same each time.
            percent: Its share. The live model serves the rest.
            hours: How long to keep that share.
        """
        return self.call("shift_traffic", run=run, percent=percent, hours=hours)

    def promote(self) -> ToolStep[ToolResult]:
        """Give all traffic to the tested model. This is final."""
        return self.call("promote")

    def roll_back(self) -> ToolStep[ToolResult]:
        """Give all traffic back to the live model. This is final."""
        return self.call("roll_back")

    def submit(self, answer: str = "") -> ToolStep[ToolResult]:
        """End the episode and have your work graded. Nothing can be changed afterwards.

        Args:
            answer: Not used: your work is graded.
        """
        return self.call("submit", answer=answer)


class AsyncMlopsEnv(AsyncClient[ResetObservation]):
    """Schedule jobs on a cluster, repair a project's dependencies, diagnose a training pipeline,
    or tune and release a model. Each world is generated, with faults injected.
    """

    _environment = "mlops"

    async def inspect(self) -> ToolStep[ToolResult]:
        """Show the nodes, the queued jobs and the running jobs."""
        return await self.call("inspect")

    async def place(self, job: str, nodes: list[str]) -> ToolStep[ToolResult]:
        """Start a queued job.

        Args:
            job: Its name.
            nodes: The names of as many nodes as it spans, usually one.
        """
        return await self.call("place", job=job, nodes=nodes)

    async def wait(self, until: float | None = None) -> ToolStep[ToolResult]:
        """Let time pass until a job arrives or fails, a fault begins, or a queued job finds
        room.

        Args:
            until: A minute to run to instead, whatever happens on the way.
        """
        return await self.call("wait", until=until)

    async def migrate(self, job: str, nodes: list[str]) -> ToolStep[ToolResult]:
        """Move a running job, with its progress.

        Args:
            job: Its name.
            nodes: The names of all the nodes that it is to run on.
        """
        return await self.call("migrate", job=job, nodes=nodes)

    async def restart(self, job: str = "", node: str = "") -> ToolStep[ToolResult]:
        """Restart a job, which ends its leak, or a node, which clears its disk. Give one of
        them.

        Args:
            job: The name of a running job.
            node: The name of a node. Its jobs are restarted too.
        """
        return await self.call("restart", job=job, node=node)

    async def logs(self, about: str = "", lines: int = 30) -> ToolStep[ToolResult]:
        """Read the end of the cluster's log.

        Args:
            about: The name of a job or a node, for its lines alone.
            lines: How many to show.
        """
        return await self.call("logs", about=about, lines=lines)

    async def metrics(self) -> ToolStep[ToolResult]:
        """Show the penalty so far by its parts, each node's load, and jobs whose memory grows."""
        return await self.call("metrics")

    async def bash(self, command: str, timeout_s: float | None = None) -> ToolStep[CommandResult]:
        """Run a bash command, with no input. Most tasks have no network.

        The current folder, variables, functions and options carry over, except `set -e`.

        Args:
            command: The command. It may have several lines.
            timeout_s: Seconds after which it is killed, if sooner than the usual limit.
        """
        return await self.call("bash", command=command, timeout_s=timeout_s)

    async def read_file(self, path: str) -> ToolStep[ToolResult]:
        """Read a text file.

        Args:
            path: Absolute, or relative to the folder that you started in.
        """
        return await self.call("read_file", path=path)

    async def write_file(self, path: str, content: str) -> ToolStep[ToolResult]:
        """Create or replace a file, and the folders above it.

        Args:
            path: Absolute, or relative to the folder that you started in.
            content: The file's whole text.
        """
        return await self.call("write_file", path=path, content=content)

    async def edit_file(self, path: str, old: str, new: str) -> ToolStep[ToolResult]:
        """Replace one piece of text in a file.

        Args:
            path: Absolute, or relative to the folder that you started in.
            old: The exact text to replace. It must occur exactly once.
            new: What takes its place.
        """
        return await self.call("edit_file", path=path, old=old, new=new)

    async def terminal(self, input: str = "", wait_s: float = 2) -> ToolStep[ToolResult]:
        """Type into an interactive shell that stays open, for interactive or full-screen
        programs.

        Args:
            input: What to type. Enter follows, unless it ends in a control key such as \\u0003
                (Ctrl-C). Leave it empty to see more output.
            wait_s: Seconds to wait if the shell's prompt does not come back sooner.
        """
        return await self.call("terminal", input=input, wait_s=wait_s)

    async def train(
        self,
        epochs: int,
        learning_rate: float,
        weight_decay: float | None = None,
        dropout: float | None = None,
    ) -> ToolStep[ToolResult]:
        """Start a training run, and read its validation loss after each epoch.

        Args:
            epochs: How long to train. They are taken from the budget.
            learning_rate: Too high a rate diverges.
            weight_decay: Only if the task names it.
            dropout: Only if the task names it.
        """
        return await self.call(
            "train",
            epochs=epochs,
            learning_rate=learning_rate,
            weight_decay=weight_decay,
            dropout=dropout,
        )

    async def resume_run(self, run: int, epochs: int) -> ToolStep[ToolResult]:
        """Train a run further, with the same settings.

        Args:
            run: Its number.
            epochs: How many more. They are taken from the budget.
        """
        return await self.call("resume_run", run=run, epochs=epochs)

    async def shift_traffic(self, run: int, percent: int, hours: int = 1) -> ToolStep[ToolResult]:
        """Serve a share of the traffic with a run's model, and read the A/B figures so far.

        Args:
            run: Its number, which must be the same each time.
            percent: Its share. The live model serves the rest.
            hours: How long to keep that share.
        """
        return await self.call("shift_traffic", run=run, percent=percent, hours=hours)

    async def promote(self) -> ToolStep[ToolResult]:
        """Give all traffic to the tested model. This is final."""
        return await self.call("promote")

    async def roll_back(self) -> ToolStep[ToolResult]:
        """Give all traffic back to the live model. This is final."""
        return await self.call("roll_back")

    async def submit(self, answer: str = "") -> ToolStep[ToolResult]:
        """End the episode and have your work graded. Nothing can be changed afterwards.

        Args:
            answer: Not used: your work is graded.
        """
        return await self.call("submit", answer=answer)
