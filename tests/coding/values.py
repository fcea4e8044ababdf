"""One of each kind of value that crosses with its type."""

import array
import collections
import datetime as dt
import decimal
import fractions
import pathlib
import re
import types
import uuid

import numpy as np
import pandas as pd

EAST = dt.timezone(dt.timedelta(hours=2), "East")
STANDARD = [
    collections.Counter("aab"),
    collections.OrderedDict(b=1, a=2),
    collections.defaultdict(None, a=[1]),
    collections.deque([1, 2], maxlen=3),
    collections.ChainMap({1: 2}, {}),
    fractions.Fraction(1, 3),
    decimal.Decimal("1.50"),
    dt.date(2020, 2, 29),
    dt.time(1, 2, tzinfo=dt.UTC),
    dt.datetime(2020, 1, 2, 3, 4, 5, 6, EAST, fold=1),
    dt.timedelta(-1, 2, 3),
    range(1, 9, 2),
    slice(1, None),
    1 - 2j,
    pathlib.Path("a/b"),
    uuid.UUID(int=5),
    re.compile("a+", re.IGNORECASE),
    array.array("i", [1, 2]),
    {1: 2}.keys(),
    {1: 2}.values(),
    {1: 2}.items(),
    types.MappingProxyType({1: 2}),
]
NUMPY = [
    np.arange(6, dtype=np.int16).reshape(2, 3).T,
    np.zeros((0, 2)),
    np.array(1.5),
    np.array(["a", "bc"]),
    np.array([[1], None, "a"], dtype=object),
    np.array([(1, "a", [1, 2])], dtype=[("n", "i4"), ("o", "O"), ("p", "f4", (2,))]),
    np.array(["2020-01-01"], dtype="M8[D]"),
    np.ma.masked_array([1, 2], [True, False]),
    np.float64(0.1),
    np.float32(0.1),
    np.bool_(True),
    np.str_("a"),
    np.dtype("u1"),
]
DAYS = pd.date_range("2020-01-01", periods=2, name="day")
PANDAS = [
    pd.DataFrame(
        {
            "int": [1, 2],
            "text": ["a", None],
            "mixed": [[1], 2.5],
            "nullable": pd.array([1, None], dtype="Int64"),
            "string": pd.array(["a", None], dtype="string"),
            "category": pd.Categorical(["a", None], ["b", "a"], ordered=True),
            "bins": pd.cut([1, 2], 2),
            "zoned": DAYS.tz_localize("UTC"),
            "span": DAYS - DAYS[0],
            "period": DAYS.to_period("M"),
        }
    ),
    pd.DataFrame([[1, 2.0]] * 2, DAYS, ["same", "same"]),
    pd.DataFrame({"a": [1, 1], "b": ["x", "y"], "c": [1, 2]}).groupby(["a", "b"]).agg(["sum"]),
    pd.DataFrame(),
    pd.DataFrame(index=[1, 2]),
    pd.DataFrame(columns=["a"]),
    pd.Series([1.5, None], ["a", "b"], name="s"),
    pd.Series(["a"], dtype=object),
    pd.Series([1, 2]).dtypes,
    pd.DataFrame({"a": [1], "b": ["x"]}).dtypes,
    pd.Index([(1, 2), "a"]),
    DAYS,
    pd.Categorical([1]),
    pd.Timestamp("2020-01-01 00:00:00.000000001", tz=EAST),
    pd.Timedelta(5),
    pd.NaT,
    pd.NA,
]
