"""A compiled library that the loader refuses, since one that it is linked to is missing."""

from envserver_mlops.dependencies import elf
from envserver_mlops.dependencies.conflicts import MAJORS, Base
from envserver_mlops.dependencies.parts import MODULUS, Choice, Dice, Part
from envserver_mlops.dependencies.wheels import Release

BINDING = """\
import ctypes
import os

_native = ctypes.CDLL(os.path.join(os.path.dirname(__file__), "_native.so"))
_FACTOR = ctypes.c_int64.in_dll(_native, "{symbol}").value


def {function}(value):
    return (value * _FACTOR + {offset}) % {modulus}
"""


def missing_library(dice: Dice, base: Base | None, has_traps: bool) -> Part:
    """The cure is a wheel or a folder of the project. With `base`, that decides the version."""
    name, runtime, function, step = dice.library(), dice.library(), dice.function(), dice.step()
    stem = dice.library() if has_traps else runtime
    first = dice.randrange(1, 9)
    sonames = [f"lib{stem}.so.{first + major}" for major in range(MAJORS)]
    symbol = f"{stem}_factor"
    code = BINDING.format(symbol=symbol, function=function, offset=step.offset, modulus=MODULUS)
    bindings = [
        Release(
            name,
            version,
            code,
            (base.requirement(major),) if base else (),
            f"Built against a newer lib{stem}.",
            {"_native.so": elf.needing(sonames[major], f"$ORIGIN/../{runtime}/lib")},
        )
        for major, (version,) in enumerate(dice.series(MAJORS, 1))
    ]
    libraries = [
        (version, {f"lib/{soname}": elf.providing(soname, symbol, step.factor)})
        for soname, (version,) in zip(sonames, dice.series(MAJORS, 1), strict=True)
    ]

    used = base.agreed if base else dice.randrange(MAJORS)
    stale = dice.choice([major for major in range(MAJORS) if major != used])
    binding = name if base else bindings[used].pin
    calls = {f"{name}.{function}": (step,)}
    if dice.random() < 0.5:
        runtimes = [
            Release(runtime, version, "", change=f"Ships a newer lib{stem}.", binaries=binaries)
            for version, binaries in libraries
        ]
        broken = Choice((binding, runtimes[stale].pin) if has_traps else (binding,))
        return Part(bindings + runtimes, calls, broken, Choice((binding, runtimes[used].pin)))

    folders = [f"third_party/{runtime}-{version}" for version, _ in libraries]
    files = {
        f"{folder}/{path}": content
        for folder, (_, binaries) in zip(folders, libraries, strict=True)
        for path, content in binaries.items()
    }
    broken = Choice((binding,), f"{folders[stale]}/lib" if has_traps else "")
    return Part(bindings, calls, broken, Choice((binding,), f"{folders[used]}/lib"), files)
