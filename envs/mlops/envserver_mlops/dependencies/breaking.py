"""A new release that breaks a library which set no upper bound on it."""

from envserver_mlops.dependencies.parts import Choice, Dice, Part, Step
from envserver_mlops.dependencies.wheels import Release


def breaking_release(dice: Dice, has_traps: bool) -> Part:
    """With traps, the break may be silent or in a minor release, and the oldest is no use."""
    inner, outer = dice.library(), dice.library()
    inner_step, outer_step = dice.step(), dice.step()
    old, new, wanted = dice.function(), dice.function(), dice.function()
    versions = [version for major in dice.series(2, 3) for version in major]
    breaks_at = dice.randrange(2, len(versions)) if has_traps else 3

    codes = [inner_step.as_function(old)] * len(versions)
    changes = ["Maintenance."] * len(versions)
    if has_traps and dice.random() < 0.5:
        broken_code = dice.other_than(inner_step).as_function(old)
        changes[breaks_at] = f"Changed the default offset of {old}."
    else:
        broken_code = inner_step.as_function(new)
        changes[breaks_at] = f"Renamed {old} to {new}."
    codes[breaks_at:] = [broken_code] * (len(versions) - breaks_at)
    if has_traps:
        codes[0] = dice.other_than(inner_step).as_function(old)
        changes[1] = f"Fixed wrong results from {old}."
    releases = [
        Release(inner, version, code, change=change)
        for version, code, change in zip(versions, codes, changes, strict=True)
    ]

    pinned, later = dice.series(1, 2)[0]
    user = _user(outer, pinned, outer_step, wanted, releases[0], old)
    # Without traps, upgrading the user is a second way out.
    needs, calls = (releases[0], old) if has_traps else (releases[breaks_at], new)
    releases += [user, _user(outer, later, outer_step, wanted, needs, calls)]
    return Part(
        releases,
        {f"{outer}.{wanted}": (inner_step, outer_step)},
        broken=Choice((user.pin,)),
        sound=Choice((user.pin, releases[breaks_at - 1].pin)),
    )


def _user(
    name: str, version: str, step: Step, function: str, needs: Release, calls: str
) -> Release:
    code = step.as_function(function, f"{needs.name}.{calls}")
    change = f"Works with {needs.name} {needs.version}."
    return Release(name, version, code, (f"{needs.name}>={needs.version}",), change)
