"""Classes that are built on OpenEnv's library, and with OPENENV_CHECKOUT set, its own."""

import importlib.metadata
import json
import os
import random
import sysconfig
import tarfile
from pathlib import Path

import pytest
from packaging.requirements import Requirement

from envserver.environment.errors import DefinitionError
from envserver.episodes.host.data_folder import image_store, prepare_data_folder
from envserver.sandbox.images.image import Description
from envserver.sandbox.images.importing import add_image
from envserver.sandbox.images.packages import FOLDER, hash_for_this_python
from envserver.wrappers.requirements import ONLY_WHEELS, OPENENV
from tests.programs import missing
from tests.wrappers.playing import call, directly, ending, start

pytestmark = pytest.mark.slow

PACKAGES = Path(sysconfig.get_path("purelib"))
DIRECT = """
import importlib, inspect, json, random, sys, numpy
package, module, name, action_class, plans = json.loads(sys.argv[1])
kind = getattr(importlib.import_module(f"{package}.server.{module}"), name)
action_class = getattr(importlib.import_module(f"{package}.models"), action_class)
returns = []
for seed, actions in enumerate(plans):
    env, total = kind(), 0
    env.reset(seed=seed) if "seed" in inspect.signature(env.reset).parameters else env.reset()
    for action in actions:
        observation = env.step(action_class(**action))
        total += observation.reward
        if observation.done:
            break
    returns.append(total)
print(json.dumps(returns))
"""


def needed_by(name, extras=frozenset(), found=None):
    found = {} if found is None else found
    if (name, extras) not in found and name not in ("gradio", "openai"):
        found[name, extras] = distribution = importlib.metadata.distribution(name)
        for each in map(Requirement, distribution.requires or ()):
            if not each.marker or any(each.marker.evaluate({"extra": e}) for e in ("", *extras)):
                needed_by(each.name, frozenset(each.extras), found)
    return found.values()


@pytest.fixture(scope="session")
def library(data, images):
    """Makes the layer that pip would, from the packages at hand, which saves a minute."""
    if not (PACKAGES / "openenv").exists():
        missing("OpenEnv's library is not installed")

    def read(staging):
        tops = {file.parts[0] for each in needed_by("openenv") for file in each.files}
        with tarfile.open(file := staging.new_file(), "w", dereference=True) as archive:
            for top in sorted(tops - {"..", "__pycache__"}):
                archive.add(PACKAGES / top, f"{FOLDER[1:]}/{top}")
        return Description(layers=(staging.add_layer(file),))

    def add(_):
        store = image_store(prepare_data_folder(data))
        add_image(
            store, f"packages/{hash_for_this_python(([ONLY_WHEELS, OPENENV], []))}", 999, read
        )
        store.close()

    images.cache.get("tests", "openenv", add)


async def test_the_class_that_openenv_generates_is_played_by_messages(wrap, library, tmp_path):
    folder = tmp_path / "envs/parrot"
    for file in (template := PACKAGES / "openenv/cli/templates/openenv_env").rglob("*.py"):
        copy = folder / str(file.relative_to(template)).replace("__ENV_NAME__", "parrot")
        copy.parent.mkdir(parents=True, exist_ok=True)
        text = file.read_text().replace("__ENV_NAME__", "parrot")
        copy.write_text(text.replace("__ENV_CLASS_NAME__", "Parrot"))
    place = f"server.parrot_environment:ParrotEnvironment,path={folder}"
    episode = await start(await wrap(f"openenv:{place},reward_range=0:2,seeds=1"))
    assert episode.runner.spec.definition._engine.forks
    assert episode.start.environment == "ParrotEnvironment"
    seen = json.loads(await call(episode, "say", content="ten letter"))
    assert seen == {"echoed_message": "ten letter", "message_length": 10}
    assert (await episode.finish()).reward == pytest.approx(0.5)


async def test_an_action_class_becomes_a_tool_and_global_draws_are_seeded(wrap, library):
    served = await wrap("openenv:openenv_samples:Betting,reward_range=-6:6,seeds=4")
    described = served[1].tools["act"].description
    assert (described.description, described.input_schema["required"]) == (
        "Bet on a side.",
        ["side"],
    )
    assert described.input_schema["properties"]["side"]["enum"] == ["left", "right"]
    episode, dice = await start(served, "seed-3"), random.Random(3)
    assert episode.start.prompt.endswith('Observation:\n{"came": null, "rounds": 2}')
    assert "stake.coins" in await call(episode, side="left", stake={"coins": 4})
    await call(episode, side=dice.choice(["left", "right"]), stake={"coins": 3})
    await call(episode, side=dice.choice(["left", "right"]))
    assert episode.end.score.parts["return"] == 4


async def test_an_mcp_environment_shows_its_own_tools(wrap, library):
    served = await wrap("openenv:openenv_samples:Quiz,reward_range=0:1,seeds=2")
    assert list(served[1].tools) == ["add", "submit_", "submit"]
    episode = await start(served, "seed-1")
    assert episode.start.prompt.endswith("Observation:\nWhat is 1 + 2?")
    assert (await call(episode, "add", a="many")).startswith("Error:")
    assert await call(episode, "add", a=1, b=2) == "3"
    assert await call(episode, "submit_", total=3) == "Noted."
    assert episode.end.score.reward == 1


@pytest.mark.exhaustive
async def test_an_unclear_action_class_is_asked_for(wrap, library):
    address = "openenv:openenv_samples:Unclear,reward_range=-6:6,seeds=1"
    with pytest.raises(DefinitionError, match=r"action=CLASS.*Bet, Unused"):
        await wrap(address)
    _, loaded = await wrap(f"{address},action=Bet")
    assert "side" in loaded.tools["act"].description.input_schema["properties"]


@pytest.mark.parametrize(
    ("package", "module", "name", "draw"),
    [
        ("connect4_env", "connect4", "Connect4", lambda dice: {"column": dice.randrange(4)}),
        (
            "grid_world_env",
            "grid_world",
            "GridWorld",
            lambda dice: {"action": dice.choice(["UP", "DOWN", "DOWN", "RIGHT"])},
        ),
        ("maze_env", "maze_env", "Maze", lambda dice: {"action": dice.randrange(4)}),
    ],
)
async def test_openenvs_own_give_the_same_returns_as_directly(wrap, package, module, name, draw):
    if not (checkout := os.environ.get("OPENENV_CHECKOUT")):
        pytest.skip("OPENENV_CHECKOUT does not name a checkout of OpenEnv")
    place = f"{package}.server.{module}_environment:{name}Environment,path={checkout}"
    served, dice = await wrap(f"openenv:{place},reward_range=-50:10,seeds=8"), random.Random(0)
    plans = [[draw(dice) for _ in range(60)] for _ in range(8)]
    sources = Path(checkout, "envs", package).rglob("*.py")
    files = {str(each.relative_to(Path(checkout, "envs"))): each.read_bytes() for each in sources}
    given = [package, f"{module}_environment", f"{name}Environment", f"{name}Action", plans]
    expected = await directly(served, DIRECT, given, files)
    scores = [(await ending(served, plan, f"seed-{n}")).score for n, plan in enumerate(plans)]
    assert [each.parts["return"] for each in scores] == expected
    assert len(set(expected)) > 1
