"""Writes small shared libraries that the system's loader accepts, without a compiler.

They hold data and no instructions, so only a number in the header depends on the processor.
"""

import platform
import struct
from collections.abc import Mapping

from envserver import SetupError

_MACHINES = {"x86_64": 62, "aarch64": 183}
_HEADER = struct.Struct("<16sHHIQQQIHHHHHH")
_SEGMENT = struct.Struct("<IIQQQQQQ")
_SYMBOL = struct.Struct("<IBBHQQ")
_ENTRY = struct.Struct("<qQ")
_VALUE = struct.Struct("<q")
_IDENTITY = b"\x7fELF\x02\x01\x01"  # 64 bits, little-endian, version 1
_ET_DYN, _GLOBAL_OBJECT, _READ_WRITE, _LARGEST_PAGE = 3, 0x11, 6, 0x10000
_PT_LOAD, _PT_DYNAMIC, _PT_GNU_STACK = 1, 2, 0x6474E551
_DT_NULL, _DT_NEEDED, _DT_HASH, _DT_STRTAB, _DT_SYMTAB = 0, 1, 4, 5, 6
_DT_STRSZ, _DT_SYMENT, _DT_SONAME, _DT_RUNPATH = 10, 11, 14, 29


def machine() -> str:
    name = platform.machine().replace("arm64", "aarch64")
    if name not in _MACHINES:
        raise SetupError(f"Dependency repair needs an x86-64 or AArch64 processor, not {name}.")
    return name


def providing(soname: str, symbol: str, value: int) -> bytes:
    """A library that exports one 64-bit integer."""
    return _library({_DT_SONAME: soname}, symbol, value)


def needing(soname: str, runpath: str) -> bytes:
    """A library that cannot be loaded without another."""
    return _library({_DT_NEEDED: soname, _DT_RUNPATH: runpath}, "abi_version", 1)


def _library(texts: Mapping[int, str], symbol: str, value: int) -> bytes:
    """One segment maps the whole file at 0, so an address is also an offset."""
    strings, entries = b"\0" + symbol.encode() + b"\0", {}
    for tag, text in texts.items():
        entries[tag] = len(strings)
        strings += text.encode() + b"\0"

    value_at = _HEADER.size + 3 * _SEGMENT.size
    body = _VALUE.pack(value)
    tables = {
        _DT_SYMTAB: bytes(_SYMBOL.size) + _SYMBOL.pack(1, _GLOBAL_OBJECT, 0, 1, value_at, 8),
        _DT_HASH: struct.pack("<5I", 1, 2, 1, 0, 0),  # one bucket, which leads to the symbol
        _DT_STRTAB: strings,
    }
    for tag, table in tables.items():
        entries[tag] = value_at + len(body)
        body += table + bytes(-len(table) % 8)
    entries |= {_DT_STRSZ: len(strings), _DT_SYMENT: _SYMBOL.size, _DT_NULL: 0}
    dynamic = b"".join(_ENTRY.pack(*entry) for entry in entries.items())

    dynamic_at = value_at + len(body)
    segments = (
        _segment(_PT_LOAD, 0, dynamic_at + len(dynamic), _LARGEST_PAGE)
        + _segment(_PT_DYNAMIC, dynamic_at, len(dynamic), 8)
        + _segment(_PT_GNU_STACK, 0, 0, 16)  # without it, the loader wants an executable stack
    )
    return _header() + segments + body + dynamic


def _header() -> bytes:
    kind = (_IDENTITY, _ET_DYN, _MACHINES[machine()], 1)
    return _HEADER.pack(*kind, 0, _HEADER.size, 0, 0, _HEADER.size, _SEGMENT.size, 3, 0, 0, 0)


def _segment(kind: int, start: int, size: int, alignment: int) -> bytes:
    return _SEGMENT.pack(kind, _READ_WRITE, start, start, start, size, size, alignment)
