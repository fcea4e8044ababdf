"""The estimates agree with counting and with published tables, and their intervals cover."""

import itertools
import random
import statistics

import pytest

from envserver.lake.estimates import paired_interval, pass_at


def test_pass_at_k_matches_counting_and_wilsons_table():
    pairs = list(itertools.combinations([1, 0, 0, 0, 1], 2))
    assert pass_at(2, [(5, 2), (1, 1)]).value == pytest.approx(
        sum(1 in pair for pair in pairs) / len(pairs)
    )
    rate = pass_at(1, [(1, 1)] * 8 + [(1, 0)] * 2)
    assert (rate.low, rate.high) == pytest.approx((0.4902, 0.9433), abs=1e-4)
    assert pass_at(2, [(1, 1)]) is None


@pytest.mark.parametrize("tasks", [5, 20, 100])
@pytest.mark.parametrize("tries", [1, 4])
@pytest.mark.parametrize("gain", [0, 0.05, 0.3])
def test_the_interval_covers_the_true_gain_and_holds_the_measured_one(tasks, tries, gain):
    dice, covered = random.Random(0), 0

    def mean_reward(chance):
        return sum(dice.random() < chance for _ in range(tries)) / tries

    for _ in range(500):
        chances = [dice.uniform(0, 0.7) for _ in range(tasks)]
        differences = [mean_reward(each + gain) - mean_reward(each) for each in chances]
        low, high = paired_interval(differences)
        assert low <= statistics.fmean(differences) <= high
        covered += low <= gain <= high
    assert covered >= 500 * 0.92


@pytest.mark.parametrize("tasks", [5, 20, 50, 200])
def test_small_gains_do_not_hide_rare_failures(tasks):
    """B saves 0.02 of a length penalty on each task, and fails one in fifty: it gains nothing."""
    dice, covered = random.Random(0), 0
    for _ in range(300):
        differences = [dice.gauss(0.02, 0.005) - (dice.random() < 0.02) for _ in range(tasks)]
        low, high = paired_interval(differences)
        covered += low <= 0 <= high
    assert covered >= 300 * 0.92


def test_a_few_tasks_prove_nothing_and_a_small_gain_on_many_does():
    for differences in ([1], [1, 1], [0.1] * 3, [0] * 50):
        low, high = paired_interval(differences)
        assert low < 0 < high
    low, high = paired_interval([0.1] * 100)
    assert 0.06 < low < 0.1 < high < 0.13
