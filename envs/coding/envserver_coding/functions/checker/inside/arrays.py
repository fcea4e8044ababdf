"""NumPy's values. Raw bytes never become an array of objects, whose items would be addresses."""

import math

import numpy

from .values import Blanks, Kind

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

MAX_ARRAY_BYTES = 64 * 1024 * 1024


def array_parts(array: "Any") -> "tuple[Any, ...]":
    return _dtype_parts(array.dtype), array.shape, *_body(array)


def array_from(dtype: "Any", shape: "Any", *body: "Any") -> "Any":
    array = _empty(dtype, shape)
    _fill(array, list(body))
    return array


def _dtype_parts(dtype: "Any") -> "Any":
    if dtype.names is not None:
        return tuple(
            (name, _dtype_parts(dtype[name].base), dtype[name].shape) for name in dtype.names
        )
    return "T" if dtype.kind == "T" else dtype.str


def _dtype_from(parts: "Any") -> "Any":
    if isinstance(parts, str):
        return numpy.dtype(parts)
    return numpy.dtype([(name, _dtype_from(inner), shape) for name, inner, shape in parts])


def _empty(dtype_parts: "Any", shape: "Any") -> "Any":
    dtype = _dtype_from(dtype_parts)
    if math.prod(map(int.__int__, shape)) * max(dtype.itemsize, 1) > MAX_ARRAY_BYTES:
        raise ValueError("the array is too large")
    return numpy.zeros(shape, dtype)


def _body(array: "Any") -> "list[Any]":
    array = numpy.asarray(array)
    if array.dtype.names is not None:
        return [tuple(_body(array[name])) for name in array.dtype.names]
    return array.ravel().tolist() if array.dtype.hasobject else [array.tobytes()]


def _fill(array: "Any", parts: "list[Any]") -> None:
    array = numpy.asarray(array)
    if array.dtype.names is not None:
        for name, field in zip(array.dtype.names, parts, strict=True):
            _fill(array[name], list(field))
    elif array.dtype.hasobject:
        array[...] = numpy.fromiter(parts, array.dtype, len(parts)).reshape(array.shape)
    elif array.nbytes:
        (data,) = parts
        array[...] = numpy.frombuffer(bytes.__getitem__(data, slice(None)), array.dtype).reshape(
            array.shape
        )


def _masked_head(array: "Any") -> "list[Any]":
    return [array_parts(array.data), array_parts(numpy.ma.getmaskarray(array))]


def _masked_from(data: "Any", mask: "Any") -> "Any":
    return numpy.ma.MaskedArray(array_from(*data), Blanks.are_expected and array_from(*mask))


def _head(array: "Any") -> "list[Any]":
    return [_dtype_parts(array.dtype), array.shape]


_SCALAR = Kind(
    lambda value: array_parts(numpy.asarray(value)), lambda *parts: array_from(*parts)[()]
)
KINDS = {
    "numpy.ndarray": Kind(_head, _empty, _body, _fill),
    "numpy.matrix": Kind(_head, lambda *head: _empty(*head).view(numpy.matrix), _body, _fill),
    "numpy.MaskedArray": Kind(_masked_head, _masked_from),
    "numpy.dtype": Kind(lambda dtype: [_dtype_parts(dtype)], _dtype_from),
    # These two have `str` and `bytes` before `generic` among their bases.
    **dict.fromkeys(("numpy.generic", "numpy.str_", "numpy.bytes_"), _SCALAR),
}
