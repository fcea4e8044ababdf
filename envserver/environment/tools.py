"""A tool is declared once, as a typed method. Its schemas are derived here."""

import functools
import inspect
import typing
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Annotated, Any, TypeVar

import docstring_parser
from pydantic import BaseModel, ConfigDict, Field, PydanticUserError, create_model
from pydantic.json_schema import GenerateJsonSchema

from envserver.environment.base import Environment, converses
from envserver.environment.errors import DefinitionError
from envserver_protocol.replies import ToolDescription
from envserver_protocol.results import AnyResult, ToolResult
from envserver_protocol.speech import MESSAGE, SAY
from envserver_protocol.text import encodable

SUBMIT = "submit"
# OpenEnv reserves the first four, and trainers' adapters use the rest.
RESERVED_NAMES = {"reset", "step", "state", "close", SUBMIT, "get_reward", *dir(Environment)}
ARGUMENT = "argument_"
_MARK = "is_envserver_tool"
# Models often send 42 where "42" is meant.
_ARGUMENTS = ConfigDict(extra="forbid", coerce_numbers_to_str=True, allow_inf_nan=False)

Method = TypeVar("Method", bound=Callable[..., Any])


def tool(method: Method) -> Method:
    """Offer a method to the model.

    Its docstring is what the model reads, and an `Args:` section describes the arguments. It
    returns `str`, `ToolResult` or a subclass of that.
    """
    setattr(method, _MARK, True)
    return method


@dataclass(frozen=True)
class Tool:
    name: str
    """Of its method. A variety changes only the description and the arguments' aliases."""
    description: ToolDescription
    arguments_type: type[BaseModel]
    result_type: type[ToolResult]

    def parse(self, arguments: Mapping[str, object]) -> dict[str, Any]:
        """The method's keyword arguments. Raises pydantic's ValidationError."""
        parsed = self.arguments_type.model_validate(arguments)
        return {name.removeprefix(ARGUMENT): value for name, value in parsed}

    @property
    def aliases(self) -> dict[str, str]:
        """By each argument's own name, the name that a model gives it under."""
        fields = self.arguments_type.model_fields
        return {name.removeprefix(ARGUMENT): str(field.alias) for name, field in fields.items()}

    def publish(self, returned: object) -> AnyResult:
        """Only the fields of the declared type, so that a subclass leaks nothing."""
        result = ToolResult(text=returned) if isinstance(returned, str) else returned
        if not isinstance(result, self.result_type):
            raise TypeError(f"it returned {type(returned).__name__}, which it does not declare")
        typed = result.model_dump(mode="json", include=_typed_fields(self.result_type))
        return AnyResult(text=encodable(result.text, escape=False), **typed)


@functools.lru_cache(maxsize=256)
def _typed_fields(result_type: type[ToolResult]) -> set[str]:
    return set(result_type.model_fields) - {"text"}


@functools.lru_cache(maxsize=256)
def tool_methods(environment: type[Environment[Any]]) -> Mapping[str, Callable[..., Any]]:
    members = {name: m for base in reversed(environment.__mro__) for name, m in vars(base).items()}
    return {name: m for name, m in members.items() if getattr(m, _MARK, False) is True}


def tools_of(
    environment: type[Environment[Any]], *families: type[Environment[Any]]
) -> dict[str, Tool]:
    """In the order of their definition, with any `submit` last. Raises DefinitionError."""
    tools: dict[str, Tool] = {}
    players = [each for each in (environment, *families) if not inspect.isabstract(each)]
    reserved = RESERVED_NAMES | ({SAY} if any(map(converses, players)) else set())
    methods = (pair for each in (environment, *families) for pair in tool_methods(each).items())
    for name, method in dict.fromkeys(methods):
        if name in reserved or name.startswith("_"):
            raise _mistake(method, "has a reserved name; rename it")
        described = _describe(name, method)
        if tools.setdefault(name, described).description != described.description:
            raise _mistake(method, "differs from another family's of that name; rename it")
    if players and all(map(converses, players)):
        return tools

    def submit(self: object, answer: str = "") -> str:
        """End the episode and have your work graded. Nothing can be changed afterwards."""
        raise NotImplementedError("the episode handles it")

    return tools | {SUBMIT: _describe(SUBMIT, submit, answer=environment.answer_description)}


@functools.cache
def message_tools(is_conversation: bool) -> Mapping[str, Tool]:
    """What takes a plain reply, by the names that it comes under. No list of tools has them."""

    def say(self: object, content: str) -> str:
        """Say something in the conversation, and get the reply. Use it for all that you say, since
        text outside a tool call gets no reply.

        Args:
            content: Your words, as the other side will read them.
        """
        raise NotImplementedError("the episode handles it")

    speech = replace(_describe(SAY, say), name=MESSAGE)
    if is_conversation:
        return {SAY: speech, MESSAGE: speech}
    answer: dict[str, Any] = {f"{ARGUMENT}answer": Annotated[str, Field(alias="content")]}
    arguments_type = create_model("Arguments", __config__=_ARGUMENTS, **answer)
    return {MESSAGE: replace(speech, name=SUBMIT, arguments_type=arguments_type)}


def say_tool() -> ToolDescription:
    return message_tools(is_conversation=True)[SAY].description


def _describe(name: str, method: Callable[..., Any], **descriptions: str) -> Tool:
    docstring = docstring_parser.parse(inspect.getdoc(method) or "", docstring_parser.Style.GOOGLE)
    if not docstring.description:
        raise _mistake(method, "has no description; give it a docstring for the model to read")
    descriptions |= {p.arg_name: " ".join((p.description or "").split()) for p in docstring.params}
    try:
        hints = typing.get_type_hints(method, include_extras=True)
        arguments_type = _arguments_type(method, hints, descriptions)
        schema = arguments_type.model_json_schema(schema_generator=_WithoutTitles)
    except (NameError, PydanticUserError) as error:
        reason = str(error).splitlines()[0]
        raise _mistake(method, f"has a type that JSON cannot carry ({reason})") from error
    del schema["title"]

    result_type = ToolResult if hints.get("return") is str else hints.get("return")
    if not (isinstance(result_type, type) and issubclass(result_type, ToolResult)):
        raise _mistake(method, "must declare that it returns str, ToolResult or a subclass of it")
    paragraphs = (" ".join(text.split()) for text in docstring.description.strip().split("\n\n"))
    description = ToolDescription(name=name, description="\n".join(paragraphs), input_schema=schema)
    return Tool(name, description, arguments_type, result_type)


def _arguments_type(
    method: Callable[..., Any], hints: Mapping[str, Any], descriptions: Mapping[str, str]
) -> type[BaseModel]:
    fields: dict[str, Any] = {}
    _self, *parameters = inspect.signature(method).parameters.values()
    for parameter in parameters:
        name = parameter.name
        if parameter.kind not in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY):
            raise _mistake(method, f"takes `{parameter}`; give each argument its own name")
        if name not in hints:
            raise _mistake(method, f"has no type for `{name}`; write, say, `{name}: str`")
        described = {"description": descriptions[name]} if descriptions.get(name) else {}
        default = ... if parameter.default is parameter.empty else parameter.default
        # Under an alias, since names such as `json` and `copy` are taken on a pydantic model.
        field = Field(alias=name, **described)  # type: ignore[call-overload]
        fields[ARGUMENT + name] = (Annotated[hints[name], field], default)
    return create_model("Arguments", __config__=_ARGUMENTS, **fields)


class _WithoutTitles(GenerateJsonSchema):
    """A title repeats the name, and the model would pay for it in tokens."""

    def field_title_should_be_set(self, schema: object) -> bool:
        return False


def _mistake(method: Callable[..., Any], problem: str) -> DefinitionError:
    code = inspect.unwrap(method).__code__
    where = f"{code.co_filename}, line {code.co_firstlineno}"
    return DefinitionError(f"{where}: the tool `{method.__name__}` {problem}.")
