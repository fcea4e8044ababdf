"""Nothing that a model reads at the start names a tool that it lacks."""

import json
import re

import pytest

from envserver.environment.loading import load_environment
from envserver.environment.variety import with_note_on_names
from envserver.tasks.choice import TaskChoice
from envserver_protocol.speech import names_submit

SOURCES = [(name, None) for name in ("browser", "coding", "mlops", "office", "research")]
SOURCES += [("coding", f"builtin:{name}") for name in ("terminal", "repair", "kernels", "triton")]


def quoted_in(text):
    return set(re.findall(r"`(\w+)`", text))


def mistakes_in(prompt, descriptions, every, offered):
    arguments = {name for each in descriptions for name in each.input_schema["properties"]}
    shown = {each.name for each in descriptions}
    found = {("the prompt", name) for name in quoted_in(prompt) & every - offered}
    for each in descriptions:
        named = quoted_in(json.dumps(each.model_dump())) & every
        found |= {(each.name, name) for name in named - shown - arguments}
    return found


@pytest.mark.parametrize(("name", "source"), SOURCES)
def test_prompts_and_descriptions_name_only_tools_that_are_offered(name, source, sample):
    loaded = load_environment(name, TaskChoice(source))
    every, tasks = set(loaded.every_tool), list(loaded.catalog.across_splits().values())
    mistakes, of_each_kind = set(), {}
    for task in tasks:
        # Any trainer may give the model no `submit`, and some give it no tools at all.
        assert not names_submit(task.prompt), task.prompt
        assert name != "coding" or not quoted_in(task.prompt) & every, task.prompt
        of_each_kind[type(task), task.tools, frozenset(quoted_in(task.prompt) & every)] = task
    for task in of_each_kind.values():
        tools = loaded.tools_for(task)
        descriptions = [tool.description for tool in tools.values()]
        mistakes |= mistakes_in(task.prompt, descriptions, every, set(tools))
        for variety in sample(range(100), 10):
            shown = loaded.shown_in(variety, task)
            prompt = with_note_on_names(task.prompt, shown)
            descriptions, offered = [t.description for t in shown], {t.tool for t in shown}
            mistakes |= mistakes_in(prompt, descriptions, every, offered)
    assert of_each_kind
    assert mistakes == set()
