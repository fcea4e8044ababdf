import pytest

from envserver import Environment, Task, ToolResult, tool
from envserver.environment.errors import DefinitionError, UnknownTaskError
from envserver.environment.loading import LoadedEnvironment, load_environment
from tests.sums import SUMS, Sums


def load(**members):
    return LoadedEnvironment("mine", type("Mine", (Sums,), members))


def test_a_tools_schema_comes_from_its_signature_and_docstring():
    assert SUMS.description == "Add two numbers."
    assert SUMS.tools["count"].description.model_dump() == {
        "name": "count",
        "description": "Raise a counter.",
        "input_schema": {
            "type": "object",
            "properties": {"by": {"type": "integer", "default": 1, "description": "How much."}},
            "additionalProperties": False,
        },
    }


def test_an_argument_may_have_any_name():
    @tool
    def odd(self, json: int, _private: str = "", model_config: bool = False) -> ToolResult:
        """Take names that pydantic has uses for."""

    parsed = load(odd=odd).tools["odd"].parse({"json": "3", "_private": "x"})
    assert parsed == {"json": 3, "_private": "x", "model_config": False}


def untyped(self, path) -> str:
    """Described."""


def undescribed(self) -> str: ...


def starred(self, **anything: str) -> str:
    """Described."""


def returns_a_number(self) -> int:
    """Described."""


def takes_an_object(self, thing: Sums) -> str:
    """Described."""


def close(self) -> str:
    """Described."""


@pytest.mark.parametrize(
    ("method", "words"),
    [
        (untyped, "no type for `path`"),
        (undescribed, "no description"),
        (starred, "its own name"),
        (returns_a_number, "returns str, ToolResult"),
        (takes_an_object, "JSON cannot carry"),
        (close, "reserved name"),
    ],
)
def test_a_mistake_in_a_tool_is_reported_at_load_with_its_line(method, words):
    line = method.__code__.co_firstlineno
    with pytest.raises(DefinitionError, match=f"test_definitions.py, line {line}: .*{words}"):
        load(**{method.__name__: tool(method)})


def test_an_unfinished_environment_says_what_it_lacks():
    with pytest.raises(DefinitionError, match="must define `tasks` and `verify`"):
        LoadedEnvironment("mine", type("Mine", (Environment,), {}))


@pytest.mark.parametrize(("count", "words"), [(0, "no task in any split"), (2, "2 tasks with")])
def test_missing_or_repeated_tasks_are_refused(count, words):
    with pytest.raises(DefinitionError, match=words):
        load(tasks=classmethod(lambda cls, query: [Task(id="a", prompt="")] * count))


def test_an_unknown_environment_lists_the_known():
    with pytest.raises(DefinitionError, match=r"Choose from: .*coding"):
        load_environment("cooking")


def test_tasks_are_filtered_by_split_and_level():
    assert [task.id for task in SUMS.catalog.tasks(level=2)] == ["sum-1", "sum-3", "sum-5"]
    assert SUMS.catalog.at(1, "test").id == SUMS.catalog.with_id("sum-7").id


@pytest.mark.parametrize(
    ("look_up", "words"),
    [
        (lambda catalog: catalog.with_id("Sum-3"), "Did you mean 'sum-3'"),
        (lambda catalog: catalog.with_id("sum-7", "train"), "another split"),
        (lambda catalog: catalog.tasks("dev"), "Choose from: train, test"),
        (lambda catalog: catalog.tasks(level=3), "Choose from: 1, 2"),
        (lambda catalog: catalog.at(-1), "outside 0 to 5"),
    ],
)
def test_an_unknown_task_says_what_there_is(look_up, words):
    with pytest.raises(UnknownTaskError, match=words):
        look_up(SUMS.catalog)
