"""Writes a new environment from the templates in this folder."""

import contextlib
import keyword
import re
import sqlite3
from pathlib import Path
from string import Template
from symtable import symtable

from envserver.environment.errors import DefinitionError
from envserver.environment.folders import problem_with_name

TEMPLATES = Path(__file__).parent
EXAMPLES = TEMPLATES / "examples"


def write_scaffold(folder: Path, example: str | None = None) -> list[Path]:
    """The environment is named after its folder. Raises DefinitionError, and overwrites nothing."""
    name = folder.resolve().name
    if problem := problem_with_name(name):
        raise DefinitionError(problem)
    if example is not None and example not in (known := example_names()):
        raise DefinitionError(f"No example is named {example!r}. Choose from: {', '.join(known)}.")
    own = EXAMPLES / example if example else TEMPLATES
    files = {
        folder / each.stem: rendered(each.stem, name, own).encode()
        for each in TEMPLATES.glob("*.txt")
    }
    files |= {folder / each.stem: _database_from(each) for each in own.glob("*.sql")}
    for file in filter(Path.exists, files):
        raise DefinitionError(f"{file} exists already. Choose a new folder.")
    try:
        folder.mkdir(parents=True, exist_ok=True)
        for file, content in files.items():
            file.write_bytes(content)
    except OSError as error:
        raise DefinitionError(f"Cannot write {folder}: {error.strerror}.") from error
    return sorted(files)


def example_names() -> list[str]:
    return sorted(each.name for each in EXAMPLES.iterdir())


def rendered(file_name: str, name: str, own: Path = TEMPLATES) -> str:
    """From the template in `own`, if that has one."""
    class_name = "".join(word.capitalize() for word in re.split("[_-]", name))
    class_name += "Env" if class_name in _taken_names(own) else ""
    file = next(filter(Path.exists, (each / f"{file_name}.txt" for each in (own, TEMPLATES))))
    return Template(file.read_text(encoding="utf-8")).substitute(name=name, class_name=class_name)


def _database_from(script: Path) -> bytes:
    with contextlib.closing(sqlite3.connect(":memory:")) as database:
        database.executescript(script.read_text(encoding="utf-8"))
        return database.serialize()


def _taken_names(own: Path) -> set[str]:
    """Python's keywords, and what the environment's template imports or defines."""
    source = (own / "environment.py.txt").read_text(encoding="utf-8").replace("$", "")
    return {*symtable(source, "environment.py", "exec").get_identifiers(), *keyword.kwlist}
