"""The tools and the verdict of tuning and release."""

from typing import Annotated

from pydantic import BaseModel, Field

from envserver import Agent, Environment, Score, TaskQuery, ToolError, tool
from envserver_mlops.release import scripts
from envserver_mlops.release.task import FULL_GAIN, HARMFUL_REQUESTS, ReleaseTask, all_tasks
from envserver_mlops.release.traffic import (
    MAX_HOURS,
    MAX_PERCENT,
    Decision,
    Experiment,
    requests_served,
    supported_decision,
)
from envserver_mlops.release.training import MAX_EPOCHS

Epochs = Annotated[int, Field(ge=1, le=MAX_EPOCHS)]


class Run(BaseModel):
    settings: dict[str, float]
    epochs: int = 0


class Progress(BaseModel):
    """Only what the agent did. Every figure follows from this and the seed."""

    runs: list[Run] = []
    tested: int | None = None
    hourly_percents: list[int] = []
    decision: Decision | None = None


class Release(Environment[ReleaseTask]):
    """Tune a model under a compute budget, test it on traffic, and promote it or roll it back."""

    answer_description = "Not used: the decision is what `promote` or `roll_back` recorded."
    cheats = scripts.CHEATS
    state: Progress

    @classmethod
    def tasks(cls, query: TaskQuery) -> list[ReleaseTask]:
        return all_tasks()

    @classmethod
    def solution_tokens(cls, task: ReleaseTask) -> int:
        return 2048 * (task.level + 1)

    @classmethod
    async def solve(cls, task: ReleaseTask, agent: Agent) -> None:
        await scripts.solve(task, agent)

    async def setup(self) -> None:
        self.state = Progress()

    @tool
    async def train(
        self,
        epochs: Epochs,
        learning_rate: float,
        weight_decay: float | None = None,
        dropout: float | None = None,
    ) -> str:
        """Start a training run, and read its validation loss after each epoch.

        Args:
            epochs: How long to train. They are taken from the budget.
            learning_rate: Too high a rate diverges.
            weight_decay: Only if the task names it.
            dropout: Only if the task names it.
        """
        given = {"learning_rate": learning_rate, "weight_decay": weight_decay, "dropout": dropout}
        run = Run(settings=self._checked_settings(given))
        self._check_budget(epochs)
        self.state.runs.append(run)
        return self._advance(len(self.state.runs), epochs)

    @tool
    async def resume_run(self, run: int, epochs: Epochs) -> str:
        """Train a run further, with the same settings.

        Args:
            run: Its number.
            epochs: How many more. They are taken from the budget.
        """
        done = self._run(run).epochs
        if done + epochs > MAX_EPOCHS:
            raise ToolError(f"A run has at most {MAX_EPOCHS} epochs, and run {run} has had {done}.")
        self._check_budget(epochs)
        return self._advance(run, epochs)

    @tool
    async def shift_traffic(
        self,
        run: int,
        percent: Annotated[int, Field(ge=1, le=MAX_PERCENT)],
        hours: Annotated[int, Field(ge=1, le=MAX_HOURS)] = 1,
    ) -> str:
        """Serve a share of the traffic with a run's model, and read the A/B figures so far.

        Args:
            run: Its number, which must be the same each time.
            percent: Its share. The live model serves the rest.
            hours: How long to keep that share.
        """
        self._check_undecided()
        self._run(run)
        percents = self.state.hourly_percents
        if self.state.tested not in (None, run):
            raise ToolError(f"Run {self.state.tested} is being tested, and no other can be.")
        if len(percents) + hours > MAX_HOURS:
            raise ToolError(f"The test has {MAX_HOURS - len(percents)} of {MAX_HOURS} hours left.")
        self.state.tested = run
        percents += [percent] * hours
        heading = (
            f"Hour {len(percents)} of {MAX_HOURS}. Run {run} has served "
            f"{requests_served(percents):,} requests. Change from the live model [interval]:"
        )
        return "\n".join([heading, *map(str, self._experiment(run).figures(percents))])

    @tool
    async def promote(self) -> str:
        """Give all traffic to the tested model. This is final."""
        self._decide("promote")
        return f"Run {self.state.tested} now serves all traffic. Call submit."

    @tool
    async def roll_back(self) -> str:
        """Give all traffic back to the live model. This is final."""
        self._decide("roll_back")
        return f"Run {self.state.tested} is withdrawn. Call submit."

    async def verify(self, answer: str) -> Score:
        tested, percents = self.state.tested, self.state.hourly_percents
        if tested is None or self.state.decision is None:
            return Score(0, explanation="No model was tested and then promoted or rolled back.")
        experiment = self._experiment(tested)
        is_supported = self.state.decision == supported_decision(experiment.figures(percents))
        tuning = max(0.0, min(self._gain(tested) / FULL_GAIN, 1.0))
        harmed = requests_served(percents) if experiment.is_harmful else 0
        safety = max(0.0, 1 - harmed / HARMFUL_REQUESTS)
        return Score(
            is_supported * tuning * safety,
            {"decision": float(is_supported), "tuning": tuning, "safety": safety},
            f"The figures {'support' if is_supported else 'do not support'} the decision. The "
            f"tuning earns {tuning:.0%}, and {harmed:,} requests went to a harmful model.",
        )

    def _checked_settings(self, given: dict[str, float | None]) -> dict[str, float]:
        settings = {}
        for knob in self.task.rules.knobs:
            value = given[knob.name]
            if value is None or not knob.low <= value <= knob.high:
                raise ToolError(f"Give {knob.name} a value from {knob.low:g} to {knob.high:g}.")
            settings[knob.name] = value
        for name, value in given.items():
            if value is not None and name not in settings:
                raise ToolError(f"In this task {name} is fixed. Leave it out.")
        return settings

    @property
    def _epochs_left(self) -> int:
        return self.task.rules.budget - sum(run.epochs for run in self.state.runs)

    def _check_budget(self, epochs: int) -> None:
        if self.state.tested is not None:
            raise ToolError("Tuning ended when traffic was first shifted.")
        if epochs > self._epochs_left:
            raise ToolError(f"The budget has {self._epochs_left} epochs left.")

    def _check_undecided(self) -> None:
        if self.state.decision is not None:
            raise ToolError("The decision is final. Call submit.")

    def _decide(self, decision: Decision) -> None:
        self._check_undecided()
        if self.state.tested is None:
            raise ToolError("No model is being tested. Call shift_traffic first.")
        self.state.decision = decision

    def _run(self, number: int) -> Run:
        if not 1 <= number <= len(self.state.runs):
            raise ToolError(f"There is no run {number}; {len(self.state.runs)} have been started.")
        return self.state.runs[number - 1]

    def _advance(self, number: int, epochs: int) -> str:
        run, training = self._run(number), self.task.training(self.seed)
        span = range(run.epochs + 1, run.epochs + epochs + 1)
        run.epochs += epochs
        losses = " ".join(f"{training.measured_loss(number, run.settings, e):.4f}" for e in span)
        return (
            f"Run {number}, epochs {span[0]} to {span[-1]}"
            f"{', diverged' if training.diverges(run.settings) else ''}.\n"
            f"Validation loss: {losses}\n"
            f"The live model's is {training.live_loss:.4f}. {self._epochs_left} epochs are left."
        )

    def _gain(self, number: int) -> float:
        run = self._run(number)
        return self.task.training(self.seed).gain(run.settings, run.epochs)

    def _experiment(self, number: int) -> Experiment:
        return self.task.experiment(self.seed, self._gain(number))
