import collections
import contextlib
import enum

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from envserver_coding.functions.checker.inside.codec import (
    MAX_BYTES,
    MAX_DEPTH,
    CodecError,
    Opaque,
    decode,
    digest,
    encode,
)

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
    value = []
    for _ in range(depth - 1):
        value = [value]
    return value


@seeded
@given(VALUES)
def test_plain_values_come_back_exactly(value):
    assert exactly(decode(encode(value))) == exactly(value)


def test_an_integer_may_be_too_long_to_print():
    assert decode(encode(-(7**100_000))) == -(7**100_000)


@seeded
@given(VALUES, st.integers(0), st.binary(min_size=1, max_size=4))
def test_damaged_bytes_give_a_plain_value_or_are_refused(value, place, damage):
    data = bytearray(encode(value))
    place %= len(data)
    with pytest.raises(CodecError):
        decode(bytes(data[:place]))
    data[place : place + len(damage)] = damage
    with contextlib.suppress(CodecError):
        result = decode(bytes(data))
        assert type(result).__module__ == "builtins" or isinstance(result, Opaque)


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
    "float out of range": head(b"f", 9) + b"0x1p99999",
    "half a complex": head(b"c", 1) + b"1",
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
        decode(head(b"L", 1) + encode(nested(MAX_DEPTH)))


def test_a_value_that_contains_itself_or_repeats_past_the_limit_is_refused():
    cycle = []
    cycle.append(cycle)
    with pytest.raises(CodecError, match="contains itself"):
        encode(cycle)
    with pytest.raises(CodecError, match="too large"):
        encode([[bytes(1 << 20)] * 1000] * 1000)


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


def test_library_subclasses_cross_as_their_base_types():
    ordered = collections.OrderedDict(a=1, b=2)
    ordered.move_to_end("a")
    point = collections.namedtuple("Point", "x y")(1, 2)
    values = [ordered, collections.Counter("aa"), point, enum.IntEnum("Size", "S").S]
    assert exactly(decode(encode(values))) == exactly([{"b": 2, "a": 1}, {"a": 2}, (1, 2), 1])


def test_any_other_object_keeps_only_its_truth_value():
    class Impostor:
        __class__ = list

    full, empty, impostor = decode(encode([range(1), range(0), Impostor()]))
    assert (bool(full), bool(empty), type(impostor)) == (True, False, Opaque)
    assert not any(full == other for other in (full, True, 1, range(1), None))


def test_equal_values_share_a_digest_and_others_do_not():
    assert digest([1, (2, [3]), {"a": {4}, "b": 5}]) == digest([1.0, (2, [3]), {"b": 5, "a": {4}}])
    unequal = [[1, 2], [2, 1], (1, 2), [[1], 2], [(1,), 2], {1, 2}, {1: 2}, {1: [2]}, "12", []]
    assert len(set(map(digest, unequal))) == len(unequal)
