"""The support desk of `envserver new`, and a stand-in for the model that plays its customer."""

import contextlib
import itertools
import re

from envserver.environment.scaffold import write_scaffold
from tests.rollout.stand_in_model import StandInModel, completion

FILTERED = (400, {"error": {"code": "content_filter"}})


def says(text, **choice):
    return completion({"role": "assistant", "content": text}, **choice)


@contextlib.contextmanager
def customer():
    """Like a real model, it never gives the same reply twice."""
    turns = itertools.count(1)

    def answer(request):
        first, last = request["messages"][0]["content"], request["messages"][-1]["content"]
        wish = re.search(r"order \d+ to be \w+", first)
        if "Goodbye" in last:
            return says("BYE.")
        return says(f"<think>secret</think>I want {wish[0] if wish else 'help'}. #{next(turns)}")

    with StandInModel(answer) as model:
        model.options = [f"--user-url={model.url}", "--user-model=customer"]
        try:
            yield model
        finally:
            model.shutdown()


def desk_in(folder):
    write_scaffold(folder / "desk", "support-desk")
    return folder / "desk"


def order_in(text):
    return int(re.search(r"order (\d+)", text)[1])
