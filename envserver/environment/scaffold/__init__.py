"""Writes a new environment from the templates in this folder."""

import keyword
import re
from pathlib import Path
from string import Template
from symtable import symtable

from envserver.environment.errors import DefinitionError
from envserver.environment.folders import problem_with_name

TEMPLATES = Path(__file__).parent


def write_scaffold(folder: Path) -> list[Path]:
    """The environment is named after its folder. Raises DefinitionError, and overwrites nothing."""
    name = folder.resolve().name
    if problem := problem_with_name(name):
        raise DefinitionError(problem)
    files = {folder / each.stem: rendered(each.stem, name) for each in TEMPLATES.glob("*.txt")}
    for file in filter(Path.exists, files):
        raise DefinitionError(f"{file} exists already. Choose a new folder.")
    try:
        folder.mkdir(parents=True, exist_ok=True)
        for file, text in files.items():
            file.write_text(text, encoding="utf-8")
    except OSError as error:
        raise DefinitionError(f"Cannot write {folder}: {error.strerror}.") from error
    return sorted(files)


def rendered(file_name: str, name: str) -> str:
    class_name = "".join(word.capitalize() for word in re.split("[_-]", name))
    class_name += "Env" if class_name in _taken_names() else ""
    template = Template((TEMPLATES / f"{file_name}.txt").read_text(encoding="utf-8"))
    return template.substitute(name=name, class_name=class_name)


def _taken_names() -> set[str]:
    """Python's keywords, and what the environment's template imports or defines."""
    source = (TEMPLATES / "environment.py.txt").read_text(encoding="utf-8").replace("$", "")
    return {*symtable(source, "environment.py", "exec").get_identifiers(), *keyword.kwlist}
