"""The values of pandas, with their dtypes."""

import numpy
import pandas

from .arrays import array_from, array_parts
from .values import Blanks, Kind, no_head, zone_from, zone_parts

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


def _column_parts(column: "Any") -> "tuple[Any, ...]":
    """Takes a series, an index or an array."""
    dtype, values = column.dtype, getattr(column, "array", column)
    if isinstance(dtype, pandas.CategoricalDtype):
        return "category", array_parts(values.codes), _index_parts(dtype.categories), dtype.ordered
    if isinstance(dtype, pandas.DatetimeTZDtype):
        moment = values[0] if len(values) else None
        return "zoned", _column_parts(values.tz_convert(None)), zone_parts(dtype.tz, moment)
    if isinstance(dtype, numpy.dtype) or type(values).__name__ == "NumpyExtensionArray":
        return "numpy", *array_parts(numpy.asarray(values))
    return "extension", str(dtype), tuple(values.tolist())


def _column_from(form: str, *parts: "Any") -> "Any":
    if form == "category":
        codes, categories, ordered = parts
        return pandas.Categorical.from_codes(array_from(*codes), _index_from(*categories), ordered)
    if form == "zoned":
        naive = pandas.DatetimeIndex(_column_from(*parts[0]))
        return naive.tz_localize("UTC").tz_convert(zone_from(parts[1])).array
    if form == "extension":
        column = pandas.array(list(parts[1]), dtype=str.__str__(parts[0]))
        has_blanks = column.dtype.na_value is pandas.NA and column.isna().any()
        return column.astype(object) if has_blanks and not Blanks.are_expected else column
    return array_from(*parts)


def _index_parts(index: "Any") -> "tuple[Any, ...]":
    if isinstance(index, pandas.RangeIndex):
        return "range", index.name, index.start, index.stop, index.step
    if isinstance(index, pandas.MultiIndex):
        levels, codes = map(_index_parts, index.levels), map(array_parts, index.codes)
        return "levels", tuple(index.names), tuple(levels), tuple(codes)
    has_step = isinstance(index, pandas.DatetimeIndex | pandas.TimedeltaIndex)
    return "flat", index.name, _column_parts(index), index.freqstr if has_step else None


def _index_from(form: str, name: "Any", *parts: "Any") -> "Any":
    if form == "range":
        return pandas.RangeIndex(*parts, name=name)
    if form == "levels":
        levels = [_index_from(*level) for level in parts[0]]
        return pandas.MultiIndex(levels, [array_from(*codes) for codes in parts[1]], names=name)
    values = _column_from(*parts[0])
    index = pandas.Index(values, dtype=values.dtype, name=name, tupleize_cols=False)
    return type(index)(index, freq=parts[1]) if parts[1] else index


def _series(column: "Any", index: "Any" = None) -> "Any":
    values = _column_from(*column)
    return pandas.Series(values, index, dtype=values.dtype)


def _series_body(series: "Any") -> "list[Any]":
    return [series.name, _index_parts(series.index), _column_parts(series)]


def _fill_series(series: "Any", parts: "list[Any]") -> None:
    name, index, column = parts
    series._update_inplace(_series(column, _index_from(*index)))
    series.name = name


def _frame_body(frame: "Any") -> "list[Any]":
    columns = (_column_parts(column) for _, column in pandas.DataFrame.items(frame))
    return [_index_parts(frame.index), _index_parts(frame.columns), *columns]


def _fill_frame(frame: "Any", parts: "list[Any]") -> None:
    index, labels = _index_from(*parts[0]), _index_from(*parts[1])
    columns = dict(enumerate(map(_series, parts[2:])))
    new = pandas.DataFrame(columns) if columns else pandas.DataFrame(index=index)
    new.index, new.columns = index, labels
    frame._update_inplace(new)


def _timestamp_from(moment: "Any", zone: "Any") -> "Any":
    naive = pandas.Timestamp(moment)
    return naive if zone is None else naive.tz_localize("UTC").tz_convert(zone_from(zone))


KINDS = {
    "pandas.DataFrame": Kind(no_head, lambda: pandas.DataFrame(), _frame_body, _fill_frame),
    "pandas.Series": Kind(no_head, lambda: pandas.Series(dtype=object), _series_body, _fill_series),
    "pandas.Index": Kind(_index_parts, _index_from),
    "pandas.ExtensionArray": Kind(_column_parts, lambda *parts: _series(parts).array),
    "pandas.ExtensionDtype": Kind(
        lambda dtype: _column_parts(pandas.array([], dtype=dtype)),
        lambda *parts: _column_from(*parts).dtype,
    ),
    "pandas.Timestamp": Kind(
        lambda value: [value.asm8, zone_parts(value.tz, value)], _timestamp_from
    ),
    "pandas.Timedelta": Kind(lambda value: [value.asm8], lambda span: pandas.Timedelta(span)),
    "pandas.Period": Kind(
        lambda value: [value.ordinal, value.freqstr],
        lambda ordinal, step: pandas.Period(ordinal=ordinal, freq=step),
    ),
    "pandas.Interval": Kind(lambda value: [value.left, value.right, value.closed], pandas.Interval),
    "pandas.NaTType": Kind(no_head, lambda: pandas.NaT),
    "pandas.NAType": Kind(no_head, lambda: pandas.NA),
}
