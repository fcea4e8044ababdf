"""MinHash: a short sketch of a text, from which its likeness to another can be estimated."""

import hashlib
import re
import zlib

import numpy as np

from envserver_protocol.text import head_and_tail

SIZE = 64
MOST_BYTES = 64 * 1024
_WORD = re.compile(rb"[\w\x80-\xff]+|[-+*/%<>=!&|^~]+")
# Not from a random generator, whose numbers a later NumPy could change.
_MIXERS = np.frombuffer(hashlib.shake_128(b"sketch").digest(8 * SIZE), "<u8") | np.uint64(1)


def sketch_of(text: str) -> str:
    """Of its words and its pairs of words, in hexadecimal."""
    words = _WORD.findall(head_and_tail(text, MOST_BYTES).encode()) or [b""]
    hashes = np.fromiter(map(zlib.crc32, words), np.uint64, len(words))
    pieces = np.concatenate([hashes + np.uint64(1), hashes[:-1] << np.uint64(32) | hashes[1:]])
    least = (pieces[:, None] * _MIXERS).min(axis=0)
    # One byte of each is enough: unlike ones then agree only once in 256 times.
    return bytes((least >> np.uint64(32)).astype(np.uint8)).hex()


def likeness(first: bytes, second: bytes) -> float:
    """About the share of their words and pairs that both texts have."""
    differences = int.from_bytes(first) ^ int.from_bytes(second)
    return differences.to_bytes(SIZE).count(0) / SIZE
