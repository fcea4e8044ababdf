"""Compares the submission with the reference solution, as EvalPlus does. It runs with the tests."""

import builtins
import copy
import json

from . import interpreter, verdicts
from .codec import digest
from .operations import CALL_APART, DIGEST
from .proxies import Proxy, finish

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Sequence
    from typing import Any

FLOAT_ATOL, RTOL = 1e-6, 1e-7
# A result with more items would take longer to cross than to compute.
LARGE = 50_000


class Pair:
    """The submission's function and the reference's."""

    def __init__(self, proxy: Proxy, solution: str) -> None:
        self._proxy = proxy
        namespace = interpreter.new_module("reference", "reference.py")
        exec(interpreter.compile_file("reference.py", solution), namespace)
        self._reference = namespace[proxy.__name__]
        self.expected: Any = None
        """The reference's result for the last call."""

    def call(self, *arguments: object) -> "Any":
        """The submission's result. The reference runs first, which sets the call's time limit."""
        self._run_reference(arguments)
        if _rough_size(self.expected) > LARGE:
            self.expected = _Large(self.expected)
            if self._ask(DIGEST, arguments) == self.expected.digest:
                return self.expected
            self._run_reference(arguments)  # it may still be near enough
        return self._ask(CALL_APART, arguments)

    def check(
        self,
        inputs: str,
        types: "Sequence[str]",
        atol: float,
        oracle: "Callable[..., bool] | None" = None,
    ) -> None:
        """`inputs` is a list of argument lists, as JSON."""
        for given in json.loads(inputs):
            arguments = [
                _restored(value, types[min(place, len(types) - 1)].split())
                for place, value in enumerate(given)
            ]
            result, expected = self.call(*arguments), self.expected
            # As in EvalPlus, the tolerance then stays for the inputs that follow.
            atol = atol or FLOAT_ATOL * _is_floats(expected)
            if result is expected and isinstance(result, _Large):
                continue
            if oracle is not None:
                is_right = oracle(arguments, result, expected, atol)
            else:
                is_right = result == expected or (atol > 0 and _is_near(result, expected, atol))
            if not is_right:
                raise AssertionError(f"wrong result for {json.dumps(given):.500}")

    def _ask(self, operation: str, arguments: "Sequence[object]") -> "Any":
        """With copies, so that the submission cannot change the inputs by which it is judged."""
        return self._proxy.__submission__.ask(operation, self._proxy.__name__, arguments)

    def _run_reference(self, arguments: "Sequence[object]") -> None:
        self.expected = None
        try:
            self.expected = self._reference(*copy.deepcopy(arguments))
        except MemoryError:  # which the submission's results may have caused
            raise
        except Exception as error:
            interpreter.show(error)
            finish(verdicts.BROKEN_REFERENCE)


class _Large:
    """Stands for a result, so that the two sandboxes never hold it at once."""

    def __init__(self, value: object) -> None:
        self.digest = digest(value)

    def __hash__(self) -> int:
        return self.digest

    def __eq__(self, other: object) -> bool:
        return other is self or digest(other) == self.digest


def _rough_size(value: object) -> int:
    if isinstance(value, list | tuple) and value:
        return len(value) * max(1, _rough_size(value[-1]))
    return len(value) if isinstance(value, str | bytes | set | dict) else 1


def _restored(value: "Any", types: "Sequence[str]") -> object:
    if not types:
        return value
    kind, inner = getattr(builtins, types[0]), types if types[1:] == ["..."] else types[1:]
    if kind in (float, complex):
        return kind(value)
    if kind is dict:
        return {key: _restored(item, inner) for key, item in value.items()}
    return kind(_restored(item, inner) for item in value) if isinstance(value, list) else value


def _is_floats(value: object) -> bool:
    items = value if isinstance(value, list | tuple) and value else [value]
    return all(isinstance(item, float) for item in items)


def _is_near(result: "Any", expected: "Any", atol: float) -> bool:
    import numpy

    return (
        type(result) is type(expected)
        and numpy.shape(result) == numpy.shape(expected)
        and numpy.allclose(result, expected, rtol=RTOL, atol=atol)
    )
