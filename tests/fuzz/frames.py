"""Values for the structs of `envserver.sandbox.frames`, whatever their fields are."""

import re
import struct

from hypothesis import strategies as st


def numbers(code):
    """For one of `struct`'s codes: small ones, and those at the edges."""
    if code == "?":
        return st.booleans()
    most = 2 ** (8 * struct.calcsize(f"<{code}") - code.islower()) - 1
    return st.sampled_from([0, 1, 2, 100, most // 2 + 1, most])


def packed(layout):
    fields = re.findall(r"(\d*)([A-Za-z?])", layout.format)
    values = [numbers(code) for count, code in fields for _ in range(int(count or 1))]
    return st.tuples(*values).map(lambda drawn: layout.pack(*drawn))
