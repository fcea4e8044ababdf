"""Problems at five levels whose answers are whole numbers, so that nothing need be downloaded."""

import functools
import math
from collections.abc import Callable
from random import Random

from envserver_math.task import HOW_TO_ANSWER, MathTask

TASKS_A_LEVEL = 400
# One in so many is held out.
TEST_EVERY = 5

Problem = tuple[str, int]


def _small_sum(dice: Random) -> Problem:
    # In order, so that no test problem is a training problem turned round.
    small, large = sorted((dice.randint(0, 20), dice.randint(0, 20)))
    if dice.random() < 0.5:
        return f"What is {large} + {small}?", large + small
    return f"What is {large} - {small}?", large - small


def _two_operations(dice: Random) -> Problem:
    a, b, c = dice.randint(2, 9), dice.randint(10, 30), dice.randint(2, 99)
    return dice.choice(
        [
            (f"What is {a} * {b} + {c}?", a * b + c),
            (f"What is {a} * {b} - {c}?", a * b - c),
            (f"What is {a} * ({c} - {b})?", a * (c - b)),
        ]
    )


def _story(dice: Random) -> Problem:
    a, b, c = dice.randint(3, 12), dice.randint(13, 40), dice.randint(2, 30)
    name = dice.choice(["Amara", "Ben", "Chen", "Dara", "Elif"])
    return dice.choice(
        [
            (
                f"{name} buys {a} boxes of {b} pencils each, and gives {c} pencils away. "
                "How many pencils are left?",
                a * b - c,
            ),
            (
                f"{name} has ${c}, and then saves the same amount each week. After {a} weeks, "
                f"{name} has ${c + a * b}. How many dollars are saved each week?",
                b,
            ),
            (
                f"{name} reads {b} pages a day for {a} days, and then {c} pages a day for a week. "
                "How many pages is that in all?",
                a * b + 7 * c,
            ),
        ]
    )


def _algebra(dice: Random) -> Problem:
    x, y = dice.randint(-20, 40), dice.randint(1, 30)
    a, b, c = dice.randint(7, 15), dice.randint(2, 6), dice.randint(1, 50)
    return dice.choice(
        [
            (f"Solve {a}x + {c} = {b}(x + {y}) + ({(a - b) * x + c - b * y}) for x.", x),
            (f"If {a}x + {b}y = {a * x + b * y} and x - y = {x - y}, what is x?", x),
            (
                f"What is the larger root of x^2 - {2 * y + c}x + {y * (y + c)} = 0?",
                y + c,
            ),
        ]
    )


def _number_theory(dice: Random) -> Problem:
    a, b = dice.sample([3, 4, 6, 7, 10, 11, 14, 15], 2)
    n, prime = dice.randint(200, 2000), dice.choice([13, 17, 19, 23, 29, 31, 37])
    return dice.choice(
        [
            (f"What is the remainder when {a}^{n} is divided by {prime}?", pow(a, n, prime)),
            (
                f"How many of the whole numbers from 1 to {n} are divisible by neither "
                f"{min(a, b)} nor {max(a, b)}?",
                n - n // a - n // b + n // math.lcm(a, b),
            ),
            (
                f"What is the sum of all multiples of {prime} from 1 to {n}?",
                sum(range(prime, n + 1, prime)),
            ),
        ]
    )


LEVELS: dict[int, Callable[[Random], Problem]] = dict(
    enumerate([_small_sum, _two_operations, _story, _algebra, _number_theory], start=1)
)


@functools.cache
def generated_tasks() -> list[MathTask]:
    """The levels take turns, so that the first few tasks are of all of them."""
    drawn = {level: _distinct(level) for level in LEVELS}
    return [
        MathTask(
            id=f"level{level}/{number}",
            prompt=f"{problems[number][0]}\n\n{HOW_TO_ANSWER}",
            answer=str(problems[number][1]),
            split="test" if number % TEST_EVERY == TEST_EVERY - 1 else "train",
            level=level,
            packages=(),
        )
        for number in range(TASKS_A_LEVEL)
        for level, problems in drawn.items()
    ]


def _distinct(level: int) -> list[Problem]:
    dice = Random(level)
    problems: dict[Problem, None] = {}
    while len(problems) < TASKS_A_LEVEL:
        problems[LEVELS[level](dice)] = None
    return list(problems)
