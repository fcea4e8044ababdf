"""A Bloom filter of the short pieces of some texts. It tells a search which it need not read."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

# The long ones tell phrases apart. The short ones are for searches that have no long one.
GRAM_BYTES = (3, 6)
BITS_A_BYTE = 1
_SCATTER = np.uint64(0x9E3779B97F4A7C15)
_HALF = np.uint64(32)

Hashes = np.ndarray[Any, np.dtype[np.uint64]]


def folded(texts: Any) -> Any:
    """The one rule by which case is ignored."""
    return pc.utf8_lower(texts)


def filter_of(columns: Iterable[pa.StringArray]) -> bytes:
    text = b"".join(bytes(folded(column).buffers()[2] or b"") for column in columns)
    bits = np.zeros(8 * (len(text) * BITS_A_BYTE // 8 + 1), dtype=bool)
    for hashes in _hashes_by_length(text):
        bits[_positions(hashes, len(bits))] = True
    return np.packbits(bits, bitorder="little").tobytes()


def hashes_of(folded_text: str) -> Hashes:
    return np.concatenate(list(_hashes_by_length(folded_text.encode())))


def may_contain(grams: Any, hashes: Hashes) -> bool:
    packed = np.frombuffer(grams, dtype=np.uint8)
    positions = _positions(hashes, 8 * len(packed))
    return bool(np.all(packed[positions >> 3] >> (positions & 7) & 1))


def _hashes_by_length(text: bytes) -> Iterator[Hashes]:
    # The eight bytes from each position on, as one number.
    windows: Hashes = np.ndarray(len(text), "<u8", text + bytes(8), strides=(1,))
    for length in GRAM_BYTES:
        grams = windows[: max(len(text) - length + 1, 0)] & np.uint64(256**length - 1)
        yield grams * _SCATTER >> _HALF


def _positions(hashes: Hashes, bits: int) -> np.ndarray[Any, np.dtype[np.int64]]:
    return (hashes * np.uint64(bits) >> _HALF).view(np.int64)
