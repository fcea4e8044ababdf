"""The formats of contest problems. Those that name a function become function tasks."""

from envserver_coding.programs.formats import apps, codeforces, deepcoder, livecodebench, own, verl

FORMATS = (
    codeforces.FORMAT,  # before CodeContests, since both have `generated_tests`
    *own.FORMATS,
    apps.FORMAT,
    deepcoder.FORMAT,
    livecodebench.FORMAT,
    verl.FORMAT,
)
