"""Two libraries that need different major versions of a third."""

from dataclasses import dataclass

from envserver_mlops.dependencies.parts import Choice, Dice, Part, Step
from envserver_mlops.dependencies.wheels import Release

MAJORS = 3


@dataclass(frozen=True)
class Base:
    """The third library. Each of its major versions has another name for its function."""

    name: str
    versions: list[list[str]]
    functions: list[str]
    step: Step
    agreed: int
    """The index of the only major version with which the project can work."""

    @classmethod
    def draw(cls, dice: Dice, has_traps: bool) -> "Base":
        functions = [dice.function() for _ in range(MAJORS)]
        agreed = dice.randrange(MAJORS - 1 if has_traps else MAJORS)
        return cls(dice.library(), dice.series(MAJORS, 1), functions, dice.step(), agreed)

    def requirement(self, major: int) -> str:
        number = int(self.versions[major][0].partition(".")[0])
        return f"{self.name}>={number},<{number + 1}"

    def call(self, major: int) -> str:
        return f"{self.name}.{self.functions[major]}"

    def releases(self) -> list[Release]:
        return [
            Release(self.name, version, self.step.as_function(name), change=_renamed(name))
            for (version,), name in zip(self.versions, self.functions, strict=True)
        ]


@dataclass(frozen=True)
class _User:
    by_major: list[list[Release]]
    call: str
    step: Step


def conflict(dice: Dice, base: Base, has_traps: bool) -> Part:
    """Each user has the project's function in a range of majors, and the ranges meet in one."""
    older = _user(dice, base, range(base.agreed + 1), has_traps)
    newer = _user(dice, base, range(base.agreed, MAJORS), has_traps)
    releases = base.releases()
    broken = [dice.choice(older.by_major[0]).pin, dice.choice(newer.by_major[-1]).pin]
    sound = [user.by_major[base.agreed][0].pin for user in (older, newer)]
    if has_traps:
        broken.append(releases[base.agreed + 1].pin)
        sound.append(releases[base.agreed].pin)
    releases += [each for user in (older, newer) for major in user.by_major for each in major]
    calls = {user.call: (base.step, user.step) for user in (older, newer)}
    return Part(releases, calls, Choice(tuple(broken)), Choice(tuple(sound)))


def _user(dice: Dice, base: Base, usable: range, has_traps: bool) -> _User:
    name, step = dice.library(), dice.step()
    before, wanted, after = dice.function(), dice.function(), dice.function()
    by_major, previous = [], None
    for major, (first, second) in enumerate(dice.series(MAJORS, 2)):
        function = wanted if major in usable else before if major < usable.start else after
        requires = (base.requirement(major),)
        change = f"Moved to a newer {base.name}."
        if function != previous:
            change += f" {_renamed(function)}"
        # As a trap, the later release of a major version may compute something else.
        is_faulty = has_traps and dice.random() < 0.5
        later = dice.other_than(step) if is_faulty else step
        later_change = f"Rewrote {function} for speed." if dice.random() < 0.5 else "Tidied up."
        code, later_code = (each.as_function(function, base.call(major)) for each in (step, later))
        by_major.append(
            [
                Release(name, first, code, requires, change),
                Release(name, second, later_code, requires, later_change),
            ]
        )
        previous = function
    return _User(by_major, f"{name}.{wanted}", step)


def _renamed(function: str) -> str:
    return f"The function is now called {function}."
