"""Compares what a function returns with values that were stored as JSON."""

import json as _json
from collections.abc import Callable as _Callable
from typing import Any as _Any


def _check_calls(function: _Callable[..., object], calls: str, tolerance: float) -> None:
    for number, (arguments, results) in enumerate(_json.loads(calls), 1):
        result = function(*map(_with_whole_keys, arguments[:1]), *arguments[1:])
        is_right = any(_is_same(result, each, tolerance) for each in results)
        assert is_right, f"wrong result in case {number}"


def _tolerant(function: _Callable[..., object], tolerance: float) -> _Callable[..., object]:
    class Result:
        def __init__(self, /, *arguments: object, **keywords: object) -> None:
            self.value = function(*arguments, **keywords)

        def __eq__(self, expected: object) -> bool:
            return _is_same(self.value, expected, tolerance)

    return Result


def _is_same(result: _Any, expected: _Any, tolerance: float) -> bool:
    if isinstance(expected, list) and isinstance(result, (list, tuple)):
        return len(result) == len(expected) and all(
            _is_same(result[place], each, tolerance) for place, each in enumerate(expected)
        )
    if tolerance and isinstance(expected, float) and isinstance(result, (int, float)):
        return abs(result - expected) <= tolerance * max(abs(expected), 1)
    return bool(expected == result or _with_whole_keys(expected) == result)


def _with_whole_keys(value: _Any) -> _Any:
    """JSON has made texts of them."""
    try:
        return {int(key): each for key, each in value.items()}
    except (AttributeError, ValueError):
        return value
