"""A batch of clusters with numbered actions and arrays for observations, for classic RL."""

from collections.abc import Sequence

import numpy as np

from envserver_mlops.scheduling.arrays import (
    CUT_OFF,
    DISK_FULL,
    DOWN,
    MEMORY,
    QUEUED,
    RUNNING,
    UNSEEN,
    WARNED,
    Array,
    fits,
)
from envserver_mlops.scheduling.rules import GRACE, PAUSE
from envserver_mlops.scheduling.simulator import Simulator
from envserver_mlops.scheduling.world import World

WAIT = 0
REWARD_UNIT = 100
"""The penalty that a reward of -1 stands for."""
STEPS_EACH = 20
"""An episode's steps, for each of its jobs and faults. A baseline needs under 5."""
NODE_FEATURES = (
    *("cpus", "memory", "gpus", "cpus_used", "memory_used", "gpus_used", "speed", "price"),
    *("down", "disk_full", "cut_off", "warned", "grace_spent"),
)
JOB_FEATURES = ("queued", "running", "cpus", "memory", "gpus", "span", "work", "age", "leaked")
CLOCK_FEATURES = ("time", "jobs_to_come", "steps_used")


class NumericBatch:
    """The actions are `WAIT`, then each job on each node, each job's restart and each node's."""

    def __init__(self, worlds: Sequence[World]) -> None:
        self.simulator = Simulator(worlds)
        size, self.jobs, self.nodes = self.simulator.on.shape
        self._first_job_restart = 1 + self.jobs * self.nodes
        self._first_node_restart = self._first_job_restart + self.jobs
        self.actions = self._first_node_restart + self.nodes
        self._most_steps = STEPS_EACH * (self.jobs + len(worlds[0].faults))
        self._steps = np.zeros(size, int)
        self.penalty = np.zeros(size)
        self.masks = self._masks()

    def step(
        self, actions: Array, fresh_rows: Array | None = None, fresh_worlds: Sequence[World] = ()
    ) -> tuple[Array, Array, Array]:
        """Gives the rewards, which episodes have ended, and which actions were refused.

        `fresh_rows` ignore their actions, and start again in `fresh_worlds`.
        """
        state, before = self.simulator, self.penalty.copy()
        is_taken = self.masks[np.arange(len(actions)), actions]
        is_refused = ~is_taken
        self._steps += 1
        if fresh_rows is not None and len(fresh_rows):
            state.load(fresh_rows, fresh_worlds)
            for array in (is_taken, is_refused, self._steps, before):
                array[fresh_rows] = 0
        self._act(np.where(is_taken, actions, -1))

        self.penalty = state.penalty()
        has_ended = state.is_complete() | (self._steps >= self._most_steps)
        if len(ended := np.flatnonzero(has_ended)):
            self.penalty[ended] += state.abandonment(ended)
        self.masks = self._masks()
        return (before - self.penalty) / REWARD_UNIT, has_ended, is_refused

    def observation(self) -> dict[str, Array]:
        """All from 0 to 1. Jobs that are to come or have finished are all zeros."""
        state = self.simulator
        largest = np.maximum(state.capacity.max(1, keepdims=True), 1)
        nodes = np.empty((*state.speed.shape, len(NODE_FEATURES)), np.float32)
        nodes[..., 0:3], nodes[..., 3:6] = state.capacity / largest, state.shares()
        nodes[..., 6], nodes[..., 7] = _squashed(state.speed, 1), _squashed(state.price, 4)
        nodes[..., 8:12], nodes[..., 12] = state.health.swapaxes(1, 2), state.hot_for / GRACE

        is_queued, is_running = state.status == QUEUED, state.status == RUNNING
        jobs = np.empty((*state.status.shape, len(JOB_FEATURES)), np.float32)
        jobs[..., 0], jobs[..., 1], jobs[..., 2:5] = is_queued, is_running, state.need / largest
        jobs[..., 5], jobs[..., 6] = state.span / self.nodes, _squashed(state.remaining, 30)
        jobs[..., 7] = _squashed(np.maximum(state.now[:, None] - state.arrival, 0), 30)
        jobs[..., 8] = (state.need[..., MEMORY] - state.request[..., MEMORY]) / largest[..., MEMORY]
        jobs *= (is_queued | is_running)[..., None]

        clock = np.empty((len(state.now), len(CLOCK_FEATURES)), np.float32)
        clock[:, 0] = _squashed(state.now, 60)
        clock[:, 1] = (state.status == UNSEEN).sum(1) / self.jobs
        clock[:, 2] = self._steps / self._most_steps
        placement = (state.on & is_running[..., None]).view(np.int8)
        return {"clock": clock, "jobs": jobs, "nodes": nodes, "placement": placement}

    def _masks(self) -> Array:
        """Besides the impossible, they hide what would let a policy loop while no time passes."""
        state = self.simulator
        is_running = state.status == RUNNING
        is_settled = is_running & (state.paused_until < state.now[:, None] + PAUSE)
        at = rows, _ = np.nonzero(is_settled | (state.status == QUEUED))
        on = state.on[at]
        has_room = fits(state.need[at], state.room()[rows]) & ~on
        can_leave = ~(on & state.health[rows, CUT_OFF]).any(1)
        can_go = np.where(is_running[at], can_leave, has_room.sum(1) >= state.span[at])
        pairs = np.zeros(state.on.shape, bool)
        pairs[at] = has_room & can_go[:, None]

        can_wait = (is_running | (state.status == UNSEEN)).any(1) | ~state.is_open().all(1)
        can_restart = state.health[:, DISK_FULL] & ~state.health[:, DOWN]
        which, nodes = np.nonzero(on)
        can_restart[rows[which], nodes] = True
        parts = can_wait[:, None], pairs.reshape(len(pairs), -1), is_settled, can_restart
        return np.concatenate(parts, axis=1)

    def _act(self, actions: Array) -> None:
        """-1 does nothing."""
        state = self.simulator
        kinds = np.searchsorted(
            (WAIT, 1, self._first_job_restart, self._first_node_restart), actions, "right"
        )
        _, waits, places, job_restarts, node_restarts = np.bincount(kinds, minlength=5)
        if places:
            rows = np.flatnonzero(kinds == 2)
            jobs, nodes = np.divmod(actions[rows] - 1, self.nodes)
            state.place(rows, jobs, self._all_nodes(rows, jobs, nodes))
        if job_restarts:
            rows = np.flatnonzero(kinds == 3)
            state.restart_jobs(rows, actions[rows] - self._first_job_restart)
        if node_restarts:
            rows = np.flatnonzero(kinds == 4)
            state.restart_nodes(rows, actions[rows] - self._first_node_restart)
        if waits:
            state.advance(np.where(actions == WAIT, np.inf, state.now))

    def _all_nodes(self, rows: Array, jobs: Array, nodes: Array) -> Array:
        """An action names one node. A spanning job takes the best others, or keeps its best."""
        state = self.simulator
        chosen: Array = np.arange(self.nodes) == nodes[:, None]
        if not (spans := state.span[rows, jobs] > 1).any():
            return chosen
        at = rows, jobs = rows[spans], jobs[spans]
        is_running = (state.status[at] == RUNNING)[:, None]
        has_room = fits(state.need[at], state.room()[rows])
        is_safe = fits(state.need[at] * ~is_running, state.room(safely=True)[rows])
        is_candidate = np.where(is_running, state.on[at], has_room)
        # The last key counts most.
        keys = state.speed[rows], ~state.health[rows, WARNED], is_safe, is_candidate, chosen[spans]
        ranks = np.lexsort(keys).argsort(1)
        chosen[spans] = ranks >= self.nodes - state.span[at][:, None]
        return chosen


def _squashed(values: Array, half: float) -> Array:
    """From 0 towards 1, with `half` at 0.5."""
    return values / (values + half)
