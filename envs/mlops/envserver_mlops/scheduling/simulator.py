"""The dynamics. Tools, baselines, traces and both Gymnasium environments all run on these."""

import numpy as np

from envserver_mlops.scheduling.arrays import (
    CPUS,
    CUT_OFF,
    DISK_FULL,
    DONE,
    DOWN,
    GPUS,
    MEMORY,
    QUEUED,
    RUNNING,
    UNSEEN,
    Array,
    Arrays,
)
from envserver_mlops.scheduling.rules import GRACE, LEAK_PERIOD, PATIENCE, PAUSE, Totals

JOB_MINUTES, STARVED, IDLE, DOLLARS, FAILURES, OVERLOAD = range(len(Totals._fields))
INSTANT = 1e-9
"""Jobs that end this close to an event end with it, whatever rounding has done."""


class Simulator(Arrays):
    """Each action takes indices: in the cluster `rows[i]` it applies to `jobs[i]`.

    Its callers have checked that it is possible. Only `advance` takes time.
    """

    def place(self, rows: Array, jobs: Array, nodes: Array) -> None:
        """Start queued jobs, or migrate running ones. `nodes` has a row of flags for each."""
        at, now = (rows, jobs), self.now[rows]
        is_moving = self.status[at] == RUNNING
        change = nodes.astype(float) - self.on[at]
        self.used[rows] += change[..., None] * self.need[at][:, None]
        self.on[at], self.status[at] = nodes, RUNNING
        self.started[at] = np.fmin(self.started[at], now)
        self.paused_until[at] = now + PAUSE * is_moving
        begins_to_leak = ~is_moving & (self.leak[at] > 0)
        self.leaks_at[at] = np.where(begins_to_leak, now + LEAK_PERIOD, self.leaks_at[at])

    def restart_jobs(self, rows: Array, jobs: Array) -> None:
        """They keep their nodes and their progress, and are rid of a leak."""
        self._hold(rows, jobs, self.request[rows, jobs] - self.need[rows, jobs])
        self._end_leak(rows, jobs)
        self.paused_until[rows, jobs] = self.now[rows] + PAUSE

    def restart_nodes(self, rows: Array, nodes: Array) -> None:
        """Clears their disks, and restarts their jobs."""
        which, jobs = np.nonzero(self.on[rows, :, nodes] & (self.status[rows] == RUNNING))
        self.restart_jobs(rows[which], jobs)
        now = self.now[rows, None]
        is_cleared = (self.fault_kind[rows] == DISK_FULL) & (self.fault_start[rows] <= now)
        is_cleared &= self.fault_node[rows] == nodes[:, None]
        self.fault_end[rows] = np.where(is_cleared, now, self.fault_end[rows])
        self._update_health()

    def advance(self, until: Array) -> Array:
        """Run each cluster to its next event, or to its `until` if that comes first.

        Gives those that had neither: nothing will ever happen in them.
        """
        at = rows, jobs = np.nonzero(self.status == RUNNING)
        on, rate = self.on[at], self.rates(rows, jobs)
        resumes = np.maximum(self.paused_until[at], self.now[rows])
        ends = resumes + np.divide(
            self.remaining[at], rate, out=np.full(len(rows), np.inf), where=rate > 0
        )
        then = np.minimum(until, self._next_outside_event())
        np.minimum.at(then, rows, np.minimum(ends, self.leaks_at[at]))
        is_stalled: Array = np.isinf(then)
        then[is_stalled] = self.now[is_stalled]

        self._charge(then, rows, jobs, on)
        self.remaining[at] -= rate * np.maximum(then[rows] - resumes, 0)
        has_ended = ends <= then[rows] + INSTANT
        self.now = then
        if has_ended.any():
            self._finish(rows[has_ended], jobs[has_ended])
        self.status[(self.status == UNSEEN) & (self.arrival <= then[:, None])] = QUEUED
        self._suffer_faults(rows[~has_ended], jobs[~has_ended], on[~has_ended])
        return is_stalled

    def rates(self, rows: Array, jobs: Array) -> Array:
        """The speed of running jobs, which a full disk or a partition brings to 0."""
        health, spans = self.health[rows], self.span[rows, jobs, None] > 1
        speed = self.speed[rows] * ~(health[:, DISK_FULL] | health[:, CUT_OFF] & spans)
        return np.asarray(np.where(self.on[rows, jobs], speed, np.inf).min(1))

    def _next_outside_event(self) -> Array:
        times = np.hstack([self.arrival, self.fault_warning, self.fault_start, self.fault_end])
        return np.asarray(np.where(times > self.now[:, None], times, np.inf).min(1))

    def _charge(self, then: Array, rows: Array, jobs: Array, on: Array) -> None:
        """Between two events nothing changes, so each objective grows at a steady rate."""
        minutes, is_queued = then - self.now, self.status == QUEUED
        present = is_queued.sum(1) + np.bincount(rows, minlength=len(then))
        self.totals[:, JOB_MINUTES] += minutes * present
        starving = then[:, None] - np.maximum(self.arrival + PATIENCE, self.now[:, None])
        self.totals[:, STARVED] += (np.maximum(starving, 0) * is_queued).sum(1)

        shares, cpus = self.shares(), self.used[..., CPUS]
        in_use = shares[..., CPUS] + shares[..., MEMORY] + shares[..., GPUS]
        busy_minutes = minutes[:, None] * (cpus > 0)
        unused = 1 - in_use / (2 + (self.capacity[..., GPUS] > 0))
        self.totals[:, IDLE] += (busy_minutes * unused).sum(1)
        bills = busy_minutes * self.price / 60
        self.totals[:, DOLLARS] += bills.sum(1)
        a_cpu = bills / np.maximum(cpus, 1)
        self.spent[rows, jobs] += (a_cpu[rows] * on).sum(1) * self.need[rows, jobs, CPUS]

        heat = self.hot_for + np.where(self.is_hot(), minutes[:, None], -minutes[:, None])
        excess = heat - GRACE
        self.totals[:, OVERLOAD] += (excess * (excess > INSTANT)).sum(1)
        self.hot_for = np.minimum(np.maximum(heat, 0), GRACE)

    def _suffer_faults(self, rows: Array, jobs: Array, on: Array) -> None:
        is_killed = self.leaks_at[rows, jobs] <= self.now[rows]
        if is_killed.any():
            self._leak(rows[is_killed], jobs[is_killed])
            is_exhausted = self.used[rows, :, MEMORY] > self.capacity[rows, :, MEMORY]
            is_killed &= (on & is_exhausted).any(1)
        if self.fault_kind.size:
            self._update_health()
            is_killed |= (on & self.health[rows, DOWN]).any(1)
        if is_killed.any():
            self._kill(rows[is_killed], jobs[is_killed])

    def _leak(self, rows: Array, jobs: Array) -> None:
        growth = np.zeros((len(rows), 3))
        growth[:, MEMORY] = self.leak[rows, jobs]
        self._hold(rows, jobs, growth)
        self.need[rows, jobs] += growth
        self.leaks_at[rows, jobs] += LEAK_PERIOD

    def _finish(self, rows: Array, jobs: Array) -> None:
        at = rows, jobs
        self._hold(rows, jobs, -self.need[at])
        self.status[at], self.finished[at], self.remaining[at] = DONE, self.now[rows], 0

    def _kill(self, rows: Array, jobs: Array) -> None:
        at = rows, jobs
        self._hold(rows, jobs, -self.need[at])
        self._end_leak(rows, jobs)
        self.status[at], self.on[at], self.remaining[at] = QUEUED, False, self.duration[at]
        self.failures[at] += 1
        np.add.at(self.totals[:, FAILURES], rows, 1)

    def _end_leak(self, rows: Array, jobs: Array) -> None:
        at = rows, jobs
        self.need[at], self.leak[at], self.leaks_at[at] = self.request[at], 0, np.inf

    def _hold(self, rows: Array, jobs: Array, amounts: Array) -> None:
        """Add to what jobs hold on each of their nodes. Several may share a cluster."""
        which, nodes = np.nonzero(self.on[rows, jobs])
        np.add.at(self.used, (rows[which], nodes), amounts[which])
