"""Patterns for the stretches of a reply in which a tag or a fence is only text.

They are for `re.MULTILINE`. Each gives up where the next of its kind begins, so a scan is linear.
"""

_LONG_STRING = r"""(?:^[ \t]*+|[=(,+] ?|return )[rbfRBF]{0,2}(?s:\"{3}.*?\"{3}|'{3}.*?'{3})"""
# A quote that follows a letter is an apostrophe.
_STRING = r"""(?<![\w\\])[rbfRBF]{0,2}(?:"(?:[^"\\\n]|\\.)*"|'(?:[^'\\\n]|\\.)*'(?!\w))"""
_INLINE_CODE = r"(?<!`)`[^`\n]++`(?!`)"

QUOTED = f"{_LONG_STRING}|{_STRING}|{_INLINE_CODE}"
COMMENT_START = r"(?:^[ \t]*+|  )(?:#|//) "
