import enum

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from envserver_coding.functions.checker.inside.codec import (
    MAX_BYTES,
    MAX_DEPTH,
    Codec,
    CodecError,
    decode,
    digest,
    encode,
)
from tests.coding.values import NUMPY, PANDAS, STANDARD

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=100)

SCALARS = (
    st.none()
    | st.booleans()
    | st.integers(-(2**200), 2**200)
    | st.floats()
    | st.complex_numbers()
    | st.text(st.sampled_from("a\0\né\U0001f600\ud800\udc00"))
    | st.binary()
)
KEYS = SCALARS | st.tuples(SCALARS, SCALARS) | st.frozensets(SCALARS, max_size=3)
VALUES = st.recursive(
    KEYS | st.binary().map(bytearray) | st.sets(KEYS, max_size=3),
    lambda inner: st.lists(inner) | st.lists(inner).map(tuple) | st.dictionaries(KEYS, inner),
    max_leaves=8,
)


def exactly(value):
    """Tells apart what `==` does not, such as 1 and True, and equates NaN with itself."""
    if isinstance(value, dict):
        return type(value), [exactly(item) for item in value.items()]
    if isinstance(value, list | tuple):
        return type(value), [exactly(part) for part in value]
    if isinstance(value, set | frozenset):
        return type(value), sorted(map(str, map(exactly, value)))
    return type(value), repr(value)


def head(tag, count):
    return tag + count.to_bytes(4, "big")


def nested(depth):
    value = (1,)
    for _ in range(depth - 1):
        value = (value,)
    return value


@seeded
@given(VALUES)
def test_plain_values_come_back_exactly(value):
    assert exactly(decode(encode(value))) == exactly(value)


def test_an_integer_may_be_too_long_to_print():
    assert decode(encode(-(7**100_000))) == -(7**100_000)


HOSTILE = {
    "unknown tag": head(b"Z", 0),
    "huge count": head(b"L", 2**32 - 1),
    "huge length": head(b"b", 2**32 - 1),
    "too deep": head(b"L", 1) * 100_000 + encode(None),
    "too large": head(b"b", MAX_BYTES) + bytes(MAX_BYTES),
    "trailing bytes": encode(1) + encode(2),
    "unhashable member": head(b"S", 1) + encode([]),
    "unhashable key": head(b"D", 2) + encode([]) + encode(1),
    "key without a value": head(b"D", 1) + encode(1),
    "not UTF-8": head(b"s", 1) + b"\xff",
    "not a float": head(b"f", 2) + b"zz",
    "an unknown number": head(b"R", 1),
    "a function by name": head(b"K", 0) + encode(("builtins.eval", "1")),
    "a huge array": head(b"K", 0) + encode(("numpy.ndarray", "<i8", (2**40,))),
    "addresses as objects": head(b"K", 1)
    + encode(("numpy.ndarray", "O", (2,)))
    + encode(bytes(16)),
}


@pytest.mark.parametrize("name", HOSTILE)
def test_hostile_bytes_are_refused(name):
    with pytest.raises(CodecError):
        decode(HOSTILE[name])


def test_both_directions_agree_on_the_depth_limit():
    assert decode(encode(nested(MAX_DEPTH))) == nested(MAX_DEPTH)
    with pytest.raises(CodecError, match="too deeply"):
        encode(nested(MAX_DEPTH + 1))
    with pytest.raises(CodecError, match="too deeply"):
        decode(head(b"T", 1) + encode(nested(MAX_DEPTH)))


def test_a_graph_keeps_its_cycles_at_any_depth():
    first = last = []
    for _ in range(5000):
        last.append(last := [])
    last.append(first)
    start = node = decode(encode(first))
    for _ in range(5000):
        node = node[0]
        assert node is not start
    assert node[0] is start


def test_changes_cross_until_a_side_lets_go():
    here, there = Codec(), Codec()
    mine = {"a": [1]}
    theirs = there.decode(here.encode(mine))
    theirs["a"][0] = True
    here.decode(there.encode(None))
    assert exactly(mine) == exactly({"a": [True]})
    del theirs
    here.decode(there.encode(None))
    mine["a"].append(2)
    assert here.encode(None) == encode(None)


def test_a_value_that_repeats_past_the_limit_is_refused():
    with pytest.raises(CodecError, match="too large"):
        encode(((bytes(1 << 20),) * 1000,) * 1000)


@pytest.mark.parametrize(
    "value", [7, 1.5, 1j, "a", b"a", bytearray(b"a"), [1], (1,), {1}, frozenset({1}), {1: 2}]
)
def test_a_subclass_crosses_by_its_real_content(value):
    def lie(*arguments, **keywords):
        raise AssertionError("an overridden method was called")

    names = "__iter__ __len__ __getitem__ __bool__ __index__ __float__ __bytes__ __getnewargs__"
    names += " __buffer__ items keys copy hex encode to_bytes bit_length real imag"
    liar = type("Liar", (type(value),), dict.fromkeys(names.split(), lie))
    assert exactly(decode(encode(liar(value)))) == exactly(value)


@pytest.mark.parametrize("value", STANDARD + NUMPY, ids=lambda value: type(value).__name__)
def test_a_well_known_value_keeps_its_type(value):
    copy = decode(encode(value))
    assert (type(copy), repr(copy)) == (type(value), repr(value))


@pytest.mark.parametrize("value", PANDAS, ids=lambda value: type(value).__name__)
def test_pandas_keeps_its_dtypes(value):
    copy = decode(encode(value))
    assert (type(copy), repr(copy)) == (type(value), repr(value))
    if isinstance(value, pd.DataFrame):
        pd.testing.assert_frame_equal(copy, value, check_index_type=True, check_column_type=True)


def test_a_frame_is_changed_in_place():
    here, there, frame = Codec(), Codec(), pd.DataFrame({"x": [2, 1], "text": ["a", None]})
    theirs = there.decode(here.encode(frame))
    assert there.encode(None) == encode(None)
    theirs.sort_values("x", inplace=True)
    theirs["y"] = 0.5
    here.decode(there.encode(None))
    pd.testing.assert_frame_equal(frame, theirs)


def test_any_other_object_needs_a_conversation():
    class Impostor:
        __class__ = list

    assert exactly(decode(encode(enum.IntEnum("Size", "S").S))) == exactly(1)
    with pytest.raises(CodecError, match="not a well-known value"):
        encode(Impostor())


def test_equal_values_share_a_digest_and_others_do_not():
    assert digest([1, (2, [3]), {"a": {4}, "b": 5}]) == digest([1.0, (2, [3]), {"b": 5, "a": {4}}])
    unequal = [[1, 2], [2, 1], (1, 2), [[1], 2], [(1,), 2], {1, 2}, {1: 2}, {1: [2]}, "12", []]
    assert len(set(map(digest, unequal))) == len(unequal)
