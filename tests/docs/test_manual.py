"""The manual's links lead somewhere, and its commands and programs are real."""

import ast
import functools
import importlib.util
import re
import shlex
import subprocess
import sys

from tests.command_line import served, variables
from tests.docs.surface import PROJECT, commands, listed_names

PLACES = ("README.md", "docs/*.md", "envs/*/README.md", "envs/*/docs/*.md")
PAGES = {
    str(path.relative_to(PROJECT)): path.read_text()
    for place in PLACES
    for path in sorted(PROJECT.glob(place))
}
BLOCK = re.compile(r"(?ms)^ *```(\w*)\n(.*?)^ *```")
# They take seconds to import, and only `make test ALL=1` installs them.
HEAVY = ("datasets", "openenv", "trl")
# The blocks that need only a local server, by their place on the page. Each comes after what its
# page takes for granted. The README's first needs OpenEnv, so the acceptance tests run it.
RUN = [
    ("docs/clients.md", 0, ""),
    ("docs/clients.md", 1, ""),
    ("docs/recovery.md", 0, "env, other, secret = CodingEnv(URL), CodingEnv(URL), 'a secret'"),
    ("docs/recovery.md", 1, ""),
    ("docs/curriculum.md", 1, "from envserver import Curriculum; step = 0"),
    ("docs/lake.md", 0, ""),
    ("docs/exports.md", 1, ""),
    ("envs/mlops/docs/scheduling.md", 0, ""),
]


def blocks_of(page, language):
    return [text for kind, text in BLOCK.findall(PAGES[page]) if kind == language]


@functools.cache
def anchors_of(path):
    headings = re.findall(r"(?m)^#+ (.+)", BLOCK.sub("", path.read_text()))
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_every_relative_link_leads_to_a_file_and_a_heading():
    dead = []
    for page, text in PAGES.items():
        for link in re.findall(r"\]\((?!https?:)([^)\s]+)\)", BLOCK.sub("", text)):
            name, _, anchor = link.partition("#")
            target = (PROJECT / page).parent / name if name else PROJECT / page
            if not target.exists() or (anchor and anchor not in anchors_of(target)):
                dead.append((page, link))
    assert dead == []


def test_the_readme_leads_to_every_page():
    wanted = [page for page in PAGES if page.startswith("docs/") or page.endswith("/README.md")]
    assert [page for page in wanted if f"]({page})" not in PAGES["README.md"]] == []


def command_lines_of(page):
    for block in blocks_of(page, "sh"):
        yield from re.findall(r"(?m)(?:^|[ /])(envserver\w* [a-z-].*)", block.replace("\\\n", " "))
    yield from re.findall(r"`(envserver [^`]+)`", BLOCK.sub("", PAGES[page]))


def unknown_words_of(line):
    name, *words = shlex.split(line, comments=True)
    while words and f"{name} {words[0]}" in commands():
        name += f" {words.pop(0)}"
    if hasattr(commands()[name], "commands"):
        return [word for word in words if word not in ("...", "--help", "--version")]
    options = commands()[name].params
    if name == "envserver fleet up":  # it passes the rest on
        options = options + commands()["envserver serve"].params
    flags = [flag for each in options for flag in each.opts + each.secondary_opts]
    given = [word.partition("=")[0] for word in words if re.match(r"--?[a-z]", word)]
    return [flag for flag in given if flag not in (*flags, "--help")]


def test_every_command_line_names_a_real_command_and_its_options():
    lines = [(page, line) for page in PAGES for line in command_lines_of(page)]
    assert len(lines) > 100
    assert [(page, line) for page, line in lines if unknown_words_of(line)] == []


def imports_of(source):
    """As dotted names, with what is then taken from an imported name, such as `trl.dataset`."""
    nodes, bound = list(ast.walk(ast.parse(source))), {}
    for node in nodes:
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        if isinstance(node, ast.ImportFrom):
            bound |= {each.asname or each.name: f"{node.module}.{each.name}" for each in node.names}
    yield from bound.values()
    for node in nodes:
        if isinstance(node, ast.Attribute) and bound.get(ast.unparse(node.value)) in listed_names():
            yield f"{bound[node.value.id]}.{node.attr}"


def is_usable(dotted):
    module, _, name = dotted.rpartition(".")
    if dotted.startswith("envserver"):
        return dotted in listed_names() or name in listed_names().get(module, ())
    package = dotted.partition(".")[0]
    return package in HEAVY or importlib.util.find_spec(package) is not None


def test_every_python_block_parses_and_imports_only_what_is_public():
    blocks = [(page, block) for page in PAGES for block in blocks_of(page, "python")]
    imported = [(page, name) for page, block in blocks for name in imports_of(block)]
    assert [(page, name) for page, name in imported if not is_usable(name)] == []


def test_the_examples_and_the_scaffold_import_only_what_is_public():
    scaffold = PROJECT.glob("envserver/environment/scaffold/**/*.py.txt")
    for path in [*PROJECT.glob("examples/*.py"), *scaffold]:
        names = imports_of(path.read_text().replace("$", ""))
        assert [n for n in names if n.startswith("envserver") and not is_usable(n)] == [], path


def test_the_blocks_that_need_only_a_local_server_run(tmp_path):
    parts = [f"{given}\n{blocks_of(page, 'python')[place]}" for page, place, given in RUN]
    with served(tmp_path / "data", "coding") as server:
        program = "\n".join([f"URL = {server.url!r}", *parts])
        (tmp_path / "manual.py").write_text(program.replace("http://localhost:8000", server.url))
        ran = subprocess.run(
            [sys.executable, "manual.py"],
            env=variables(tmp_path / "data"),
            cwd=tmp_path,
            capture_output=True,
            text=True,
        )
    assert ran.returncode == 0, ran.stderr
