"""Whatever bytes the submission sends, the tests' side builds a value or refuses them."""

import collections
import contextlib
import enum
import os
import sys
import types
import warnings

import pytest
from hypothesis import strategies as st

from envserver_coding.functions.checker.inside import codec, files
from envserver_coding.functions.checker.inside.codec import CodecError
from envserver_coding.functions.checker.inside.objects import Objects
from envserver_coding.functions.checker.inside.proxies import Submission
from envserver_coding.functions.checker.inside.values import Blanks
from tests.coding.values import NUMPY, PANDAS, STANDARD
from tests.fuzz.fuzzing import edits, spliced

Node = type("Node", (), {"__module__": "__main__"})
Color = enum.Enum("Color", "RED", module="__main__")
Refusal = type("Refusal", (KeyError,), {"__module__": "solution"})
RING = Node()
RING.next = {RING: [RING]}
OBJECTS = [
    RING,
    Color.RED,
    Refusal("no"),
    OSError(2, "absent", "a.txt"),
    collections.defaultdict(list, a=[len]),
    collections.namedtuple("Point", "x y")(1, iter([])),
    types.SimpleNamespace(a={1}),
    collections.UserList,
]
NAMES = [*codec.KINDS, "builtins", "eval", "os", "system", "class", "import", "yours", "O", "|V8"]
PIECES = st.binary(max_size=3) | st.sampled_from([*NAMES, -1, 2**40, None, (), []]).map(
    codec.encode
)
DANGEROUS = (
    "os.system",
    "os.exec",
    "os.fork",
    "os.posix_spawn",
    "subprocess.",
    "pickle.",
    "ctypes.",
)


class Sender(Objects):
    def is_task_class(self, cls):
        return cls in (Node, Color)

    def resolve(self, module, name):
        return Node


@pytest.fixture(autouse=True)
def restore_blanks(monkeypatch):
    """The tests' side sets this for its whole process."""
    monkeypatch.setattr(Blanks, "are_expected", True)


def receiver():
    side = Submission(None, False, "", ("", "", "", ["f"]))
    side.share_classes({"Node": Node, "Color": Color})
    side.is_loaded = side.is_busy = True
    return side


def test_spoilt_messages(fuzz):
    messages = [Sender().encode(value) for value in (*STANDARD, *NUMPY, *PANDAS, *OBJECTS)]
    watched, events = [], []
    sys.addaudithook(lambda name, _: watched and name.startswith(DANGEROUS) and events.append(name))

    def check(drawn):
        side = receiver()
        watched.append(True)
        try:
            with warnings.catch_warnings(action="ignore"):
                side.decode(spliced(*drawn))
        except CodecError:
            return "refused"
        finally:
            watched.clear()
        return "read"

    assert {check((message, [])) for message in messages} == {"read"}
    events.clear()  # the first use of a library may load others
    drawn = st.tuples(st.sampled_from(messages), edits(PIECES))
    outcomes = fuzz.run(check, drawn, quick=400, long=50_000)
    assert (outcomes.keys(), events) == ({"read", "refused"}, [])


def test_well_formed_messages_with_the_wrong_parts(fuzz):
    kinds = [*codec.KINDS, *codec._kinds_of("numpy"), *codec._kinds_of("pandas"), ".Node", ".Color"]
    kinds += ["handle", "shape", "class", "exception", "named tuple", "import", "member"]
    leaves = st.sampled_from([*NAMES, 0, 1, -1, 2**70, 1.5, None, b"12345678", "<i8", "numpy", ""])
    parts = st.lists(
        st.recursive(leaves, lambda inner: st.lists(inner, max_size=2).map(tuple), max_leaves=3),
        max_size=3,
    )

    def check(drawn):
        kind, head, body = drawn
        data = b"K" + len(body).to_bytes(4) + b"".join(map(codec.encode, [(kind, *head), *body]))
        try:
            with warnings.catch_warnings(action="ignore"):
                value = receiver().decode(data)
        except CodecError:
            return "refused"
        assert not callable(value) or isinstance(value, type)
        return "read"

    outcomes = fuzz.run(
        check, st.tuples(st.sampled_from(kinds), parts, parts), quick=400, long=50_000
    )
    assert outcomes.keys() == {"read", "refused"}


@pytest.mark.parametrize("module", ["builtins", "os", "types", "io", "subprocess", "unittest.case"])
def test_a_name_gives_only_the_class_of_a_value_or_an_exception(module):
    side = receiver()
    found = filter(None, (side.resolve(module, name) for name in dir(sys.modules[module])))
    for cls in found:
        assert cls is object or codec.well_known(cls) or issubclass(cls, Exception | SystemExit)
        assert not cls.__module__.startswith("unittest")


def test_changes_to_files_stay_in_the_shared_folder(fuzz, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    (tmp_path / "kept").write_text("mine")
    folder = files.Folder()
    steps = st.sampled_from(["work", "link", "kept", "a", "..", ".", "", "\0"])
    names = (
        st.lists(steps, min_size=1, max_size=3).map("/".join).filter(lambda name: name[:1] != "/")
    )
    modes = st.sampled_from([0, 0o100644, 0o104777, 0o40755, 0o120777, 0o10644])
    changes = st.lists(st.tuples(names, modes, st.just(0), st.just(b"theirs")), max_size=3)

    def check(drawn):
        with contextlib.suppress(OSError):
            os.symlink(tmp_path, f"{folder.path}/link")
        try:
            folder.apply(drawn)
        except ValueError:
            return "refused"
        finally:
            assert sorted(os.listdir(tmp_path)) == ["kept", "shared.files"]
            assert (tmp_path / "kept").read_text() == "mine"
        return "applied"

    known = [
        [(name, 0o100644, 0, b"theirs")] for name in ("link/kept", "../kept", f"{tmp_path}/kept")
    ]
    assert fuzz.run(check, changes, quick=100, long=5000, known=known).keys() == {
        "applied",
        "refused",
    }
