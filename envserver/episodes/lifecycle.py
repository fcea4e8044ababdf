"""The states of an episode, and the only transitions between them."""

import contextlib
from collections.abc import Iterator
from enum import Enum, auto


class State(Enum):
    QUEUED = auto()
    """Waits for a slot."""
    STARTING = auto()
    """Has a slot, and is being set up or restored."""
    READY = auto()
    STEPPING = auto()
    GRADING = auto()
    PARKED = auto()
    """Has only its files, and no sandbox or slot."""
    RELEASED = auto()
    """Lies on disk for any server to resume. That server's `Episode` begins parked."""
    MOVED = auto()
    """Another node has taken it over, so nothing that happens here counts."""
    ENDED = auto()

    @property
    def has_slot(self) -> bool:
        return self in (State.STARTING, State.READY, State.STEPPING, State.GRADING)


TRANSITIONS: dict[State, set[State]] = {
    # A wait or a restoration that is cut short leaves the episode parked as before.
    State.QUEUED: {State.STARTING, State.PARKED},
    State.STARTING: {State.READY, State.PARKED},
    State.READY: {State.STEPPING, State.GRADING, State.PARKED, State.ENDED, State.MOVED},
    State.STEPPING: {State.READY},
    State.GRADING: {State.READY, State.ENDED},
    State.PARKED: {State.QUEUED, State.RELEASED, State.ENDED, State.MOVED},
    State.RELEASED: set(),
    State.MOVED: set(),
    # In a fleet, an ending counts only once the shared store has accepted it.
    State.ENDED: {State.MOVED},
}


class Lifecycle:
    def __init__(self, state: State) -> None:
        self._state = state

    @property
    def state(self) -> State:
        return self._state

    def enter(self, state: State) -> None:
        if state not in TRANSITIONS[self._state]:
            raise RuntimeError(f"An episode cannot go from {self._state.name} to {state.name}.")
        self._state = state

    @contextlib.contextmanager
    def during(self, state: State) -> Iterator[None]:
        """Returns to the state before, unless the work has led to another."""
        before = self._state
        self.enter(state)
        try:
            yield
        finally:
            if self._state is state:
                self.enter(before)
