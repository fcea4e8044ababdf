"""The exit codes of the tests' side. Nothing else that a sandbox says decides a score.

A closed list also keeps a submission from passing the tests' inputs on to the client.
"""

# Not 0, which is what an early exit gives.
PASSED = 40
WRONG_ANSWER = 41
NOT_PLAIN = 42
SYNTAX_ERROR = 43
MISSING_FUNCTION = 44
ENDED = 45
UNSENDABLE = 46
GARBLED = 47
UNSENDABLE_ARGUMENT = 48
NOT_STARTED = 49
BROKEN_REFERENCE = 50
NEVER_USED = 51
SKIPPED = 52
# The submission has changed a value that both sides held, perhaps the one that it is judged by.
PASSED_WITH_CHANGES = 53

# An exception's place here is added to FIRST_EXCEPTION. Codes from 126 up have other meanings.
FIRST_EXCEPTION = 64
EXCEPTIONS = (
    Exception,
    ArithmeticError,
    AssertionError,
    AttributeError,
    EOFError,
    ImportError,
    IndexError,
    KeyError,
    LookupError,
    MemoryError,
    ModuleNotFoundError,
    NameError,
    NotImplementedError,
    OSError,
    OverflowError,
    RecursionError,
    RuntimeError,
    StopIteration,
    SyntaxError,
    TypeError,
    UnboundLocalError,
    ValueError,
    ZeroDivisionError,
)


def code_for(kind: type[BaseException]) -> int:
    nearest = next((base for base in kind.__mro__ if base in EXCEPTIONS), Exception)
    return FIRST_EXCEPTION + EXCEPTIONS.index(nearest)


def exception_for(code: int) -> type[Exception] | None:
    place = code - FIRST_EXCEPTION
    return EXCEPTIONS[place] if 0 <= place < len(EXCEPTIONS) else None
