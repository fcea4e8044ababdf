"""A problem and its answer."""

from pydantic import ConfigDict, Field

from envserver import Task

LIBRARY = ("math-verify[antlr4-13-2]==0.9.0", "sympy==1.14.0")
HOW_TO_ANSWER = "Work it out, and put your final answer in \\boxed{}."


class MathTask(Task):
    """With `packages=()`, math-verify is neither fetched nor asked. The answer must then be a
    number, or be spelled as the task's is.
    """

    model_config = ConfigDict(coerce_numbers_to_str=True)

    answer: str = Field(pattern=r"\S")
    """A number, or LaTeX."""
    packages: tuple[str, ...] = LIBRARY
