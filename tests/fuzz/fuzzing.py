"""What the fuzz tests share: the way that they run, and ways to spoil good input."""

import asyncio
import collections
import sys
from dataclasses import dataclass

import hypothesis
from hypothesis import strategies as st


@dataclass(frozen=True)
class Fuzzer:
    is_long: bool

    def run(self, check, inputs, *, quick, long, known=()):
        """Gives `check` each `known` input, and then as many drawn ones as this form takes.

        `check` names what became of an input. The names of the drawn ones are counted and
        returned, so that a test can show that it reaches the code that it aims at.
        """
        for each in known:
            check(each)
        outcomes, usual_limit = collections.Counter(), sys.getrecursionlimit()

        @hypothesis.seed(0)
        @hypothesis.settings(
            max_examples=long if self.is_long else quick,
            database=None,
            deadline=None,
            derandomize=False,  # the seed does that, and outlasts a change to this function
            suppress_health_check=list(hypothesis.HealthCheck),
        )
        @hypothesis.given(inputs)
        def each_drawn(drawn):
            # hypothesis raises the limit, which would hide what deep nesting does to the product.
            raised_limit = sys.getrecursionlimit()
            sys.setrecursionlimit(usual_limit)
            try:
                outcomes[check(drawn)] += 1
            finally:
                sys.setrecursionlimit(raised_limit)

        each_drawn()
        print(f"{outcomes.total()} examples: {dict(outcomes)}")
        return outcomes

    async def run_async(self, check, inputs, **options):
        """For a coroutine. hypothesis blocks, so it gets a thread."""
        loop = asyncio.get_running_loop()

        def on_loop(drawn):
            return asyncio.run_coroutine_threadsafe(check(drawn), loop).result()

        return await asyncio.to_thread(self.run, on_loop, inputs, **options)


def mostly(usual, odd):
    """Input that is odd throughout would never get past the first check."""
    return st.sampled_from([usual, usual, usual, odd]).flatmap(lambda chosen: chosen)


def spliced(data, edits):
    for place, removed, inserted in edits:
        start = place % (len(data) + 1)
        data = data[:start] + inserted + data[start + removed :]
    return data


def edits(pieces):
    """For `spliced`: where, how much to take out, and what to put in."""
    places = st.integers(0, 2**16)
    return st.lists(st.tuples(places, st.sampled_from([0, 1, 4, 2**20]), pieces), max_size=3)


def nested_values(leaves, keys):
    return st.recursive(
        leaves,
        lambda inner: st.lists(inner, max_size=3) | st.dictionaries(keys, inner, max_size=3),
        max_leaves=5,
    )


def changed(good, keys, values):
    """One of the `good` objects, with up to two fields dropped, replaced or added."""

    def change(original):
        names = mostly(st.sampled_from(list(original)), keys) if original else keys
        changes = st.dictionaries(names, st.just(...) | values, max_size=2)
        return changes.map(lambda new: {k: v for k, v in (original | new).items() if v is not ...})

    return st.one_of(*map(change, good))
