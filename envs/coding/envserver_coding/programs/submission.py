"""Finds the program among the agent's files and in its answer."""

import asyncio
from collections.abc import Sequence

from envserver import Sandbox
from envserver_coding.answers import (
    UnusableSubmissionError,
    checked_answer,
    newest_of,
    read_source,
)
from envserver_coding.programs.languages import Language
from envserver_coding.programs.reading import Program, program_in


async def find_program(
    sandbox: Sandbox, answer: str, allowed: Sequence[Language], prompt: str
) -> Program:
    """An answer takes the file's place only if it is a whole program, and no remark about one."""
    by_file = {language.file: language for language in allowed}
    written, problem = None, UnusableSubmissionError("There is no program to grade.")
    if name := await newest_of(sandbox, list(by_file)):
        try:
            written = Program(by_file[name], await read_source(sandbox, name))
        except UnusableSubmissionError as error:
            problem = error
    offered = await asyncio.to_thread(program_in, checked_answer(answer), allowed, written, prompt)
    if program := offered or written:
        return program
    raise problem
