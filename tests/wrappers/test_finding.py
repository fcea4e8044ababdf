"""What is worked out on the host: the address, the files and the packages."""

import json
import shlex
from importlib.metadata import version

import pytest

from envserver.environment.errors import DefinitionError
from envserver.environment.loading import load_environment, name_of
from envserver.tasks.source import TaskFileError, TaskSource
from envserver.wrappers.address import Address
from envserver.wrappers.requirements import ONLY_WHEELS, OPENENV, requirements_of
from envserver.wrappers.source import find_source
from envserver.wrappers.tasks import parse_row

# If the host imported it, the test would fail.
CLASS = "from openenv.core import Environment\nclass Game(Environment): pass\nraise SystemExit\n"
CHECKOUT = {
    "pyproject.toml": '[project]\ndependencies = ["torch"]',
    "envs/game/__init__.py": "raise SystemExit",
    "envs/game/pyproject.toml": '[project]\ndependencies = ["openenv-core>=0.2", "numpy"]',
    "envs/game/.env": "KEY=secret",
    "envs/game/server/rules.py": CLASS,
    "envs/other/pyproject.toml": "",
}


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


def found(place, options=""):
    address = Address.parse(f"{place},reward_range=0:1{options}")
    source = find_source(address, [])
    return source, requirements_of(address, source)[0]


def test_options_are_ours_or_the_constructors_and_survive_being_written_again():
    text = 'gym:ALE/Lake-v1,reward-range=-1,2.5,desc=["SF","FG"],wet=False,mode=ansi,arg.seeds=2'
    address = Address.parse(text)
    assert (address.reward_range, address.seeds, name_of(text)) == ((-1, 2.5), 1000, "ALE-Lake-v1")
    assert address.arguments == {"desc": ["SF", "FG"], "wet": False, "mode": "ansi", "seeds": 2}
    changed = address.model_copy(update={"preview": False, "package": ["a>=1,<2", "b"]})
    assert Address.parse(str(changed)) == changed


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("gym:CartPole-v1", "Write gym:CartPole-v1,reward_range=LOW:HIGH"),
        ("gym:CartPole-v1,reward_range=5:1", "the lower first"),
        ("gym:CartPole-v1,reward_range=0:inf", "two finite numbers"),
        ("gym:CartPole-v1,reward_range=0:1,seeds=0", "seeds"),
        ("gym:2048-v0,reward_range=0:1", "name=NAME"),
        ("openenv:envs/game.py:Game", "openenv:MODULE:CLASS"),
        ("openenv:game", "openenv:MODULE:CLASS"),
        ("openenv:nowhere.game:Game,reward_range=0:1", "path=FOLDER"),
    ],
)
def test_a_mistaken_address_is_told_what_to_write(text, words):
    with pytest.raises(DefinitionError, match=words):
        find_source(Address.parse(text), [])


@pytest.mark.parametrize(
    ("current", "module", "top"),
    [
        (".", "game.server.rules", "game"),
        (".", "envs.game.server.rules", "envs/game"),
        ("envs", "game.server.rules", "game"),
        ("envs/game", "server.rules", "game"),
        ("envs/game", "game.server.rules", "game"),
    ],
)
def test_of_a_checkout_only_the_one_environment_is_taken(
    tmp_path, monkeypatch, current, module, top
):
    write(tmp_path, CHECKOUT)
    (tmp_path / "envs/game/link").symlink_to(tmp_path / "pyproject.toml")
    monkeypatch.chdir(tmp_path / current)
    source, packages = found(f"openenv:{module}:Game")
    assert source.module == f"{top.replace('/', '.')}.server.rules"
    own = ("__init__.py", "pyproject.toml", "server/rules.py")
    assert set(source.files) == {f"{top}/{name}" for name in own}
    assert packages == [ONLY_WHEELS, "openenv-core>=0.2", "numpy"]


def test_a_single_module_brings_only_what_it_uses(tmp_path):
    files = {"game.py": "import rules", "rules.py": "open('maps/one.txt')", "maps/one.txt": ""}
    write(tmp_path, files | {"train.py": "", "requirements.txt": "chess  # why\nenvserver\n"})
    source, packages = found("gym:game:Game-v0", f",path={tmp_path},package=pygame")
    assert set(source.files) == set(files)
    assert packages == [ONLY_WHEELS, "chess", "pygame", f"gymnasium=={version('gymnasium')}"]


@pytest.mark.parametrize("is_local", [True, False])
def test_an_installed_one_is_copied_unless_it_came_from_an_index(tmp_path, monkeypatch, is_local):
    needs = 'Requires-Dist: numpy\nRequires-Dist: pytest; extra == "dev"\n'
    files = {
        "game/__init__.py": "raise SystemExit",
        "game/rules.py": CLASS,
        "game-2.dist-info/METADATA": f"Name: game\nVersion: 2\n{needs}",
        "game-2.dist-info/RECORD": "game/__init__.py,,\n",
    }
    write(tmp_path, files | ({"game-2.dist-info/direct_url.json": "{}"} if is_local else {}))
    monkeypatch.syspath_prepend(tmp_path)
    source, packages = found("openenv:game.rules:Game")
    assert set(source.files) == ({"game/__init__.py", "game/rules.py"} if is_local else set())
    assert packages == [ONLY_WHEELS, *["game==2"] * (not is_local), "numpy", OPENENV]


@pytest.mark.parametrize("current", [".", "game"])
def test_a_neighbour_that_only_has_the_name_of_an_import_is_left_alone(tmp_path, current):
    own = {"game/__init__.py": "", "game/pyproject.toml": "", "game/models.py": ""}
    own["game/rules.py"] = "import secrets, models, wandb, shared"
    others = ["secrets/keys.py", "models.py", "models/weights", "wandb/log", "shared/maps.py"]
    write(tmp_path, own | dict.fromkeys(others, ""))
    source, _ = found("openenv:game.rules:Game", f",path={tmp_path / current}")
    assert source.files.keys() - own.keys() == ({"shared/maps.py"} if current == "." else set())


def test_a_link_above_the_environment_is_not_followed(tmp_path):
    write(tmp_path, CHECKOUT | {"private": ""})
    (tmp_path / "envs/__init__.py").symlink_to(tmp_path / "private")
    source, _ = found("openenv:envs.game.server.rules:Game", f",path={tmp_path}")
    assert "envs/__init__.py" not in source.files


def test_versions_markers_and_hashes_are_passed_on(tmp_path):
    lines = ["a-b[c]>=1,<2; os_name == 'posix'", "zope.tales==1 --hash=sha256:0"]
    write(tmp_path, {"game.py": CLASS, "requirements.txt": "\n".join(lines)})
    assert found("openenv:game:Game", f",path={tmp_path}")[1] == [ONLY_WHEELS, *lines, OPENENV]


@pytest.mark.parametrize(
    "line",
    [
        "-e .",
        "./helper",
        "vendor/helper",
        "helper.tgz",
        "helper.tar.gz[extra]",
        "helper --global-option=build",
        "helper==${TOKEN}",
        "helper @ git+https://example.com/helper",
    ],
)
def test_a_package_that_would_be_built_on_the_host_needs_the_users_own_list(tmp_path, line):
    write(tmp_path, {"game.py": CLASS, "requirements.txt": line, "own.txt": "openenv\nchess"})
    with pytest.raises(DefinitionError, match="requirements=FILE"):
        found("openenv:game:Game", f",path={tmp_path}")
    _, packages = found("openenv:game:Game", f",path={tmp_path},requirements={tmp_path}/own.txt")
    assert packages == ["openenv", "chess"]


@pytest.mark.parametrize("file", ["environment.py", "server/rules.py"])
@pytest.mark.parametrize("manifest", [{}, {"openenv.yaml": "name: game"}])
def test_a_stock_class_in_a_folder_is_told_how_to_be_wrapped(tmp_path, file, manifest):
    write(folder := tmp_path / "my game", {file: CLASS, **manifest})
    with pytest.raises(DefinitionError, match="To wrap it") as refusal:
        load_environment(str(folder))
    [text] = shlex.split(str(refusal.value).partition("returns: ")[2])
    address = Address.parse(text.replace("LOW:HIGH", "0:1"))
    assert (address.target, list(find_source(address, []).files)) == ("Game", [file])


@pytest.mark.parametrize(
    ("row", "words"),
    [({"seed": 1.5}, "whole number"), ({"options": [1]}, "arguments"), ({"size": 4}, "`options`")],
)
def test_a_row_that_would_not_be_played_as_written_is_refused(tmp_path, row, words):
    (tmp_path / "rows.jsonl").write_text(json.dumps(row))
    with pytest.raises(TaskFileError, match=words):
        TaskSource(tmp_path / "rows.jsonl").load(parse_row)
