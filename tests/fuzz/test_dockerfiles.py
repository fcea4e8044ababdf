"""Any Dockerfile is built or refused with an ImageError, and copies nothing from outside."""

import asyncio
import json

import pytest
from hypothesis import strategies as st

from envserver.sandbox import frames
from envserver.sandbox.building import in_sandbox
from envserver.sandbox.building.dockerfile import SUPPORTED
from envserver.sandbox.building.request import Build
from envserver.sandbox.errors import ImageError
from envserver.sandbox.images.importing import import_image
from tests.fuzz.fuzzing import edits, mostly, spliced
from tests.images.making import entry, layer

CANARY = b"kept outside the build's folder"
BASE = layer(
    entry("etc/passwd", content=b"app:x:42:43::/srv:/bin/sh\n"),
    entry("etc/group", content=b"staff:x:43:\n"),
    entry("loop", "symlink", to="loop"),
    entry("conf", "symlink", to="/etc"),
)
SOURCES = st.sampled_from(["a", "d", ".", "*", "d/*", "out", "up/canary", "../canary", "loop", "["])
PLACES = st.sampled_from(
    ["/", ".", "..", "x/", "//x", "/conf", "/loop", "/etc/passwd", ".wh.x", "x/" * 1500, "x" * 300]
)
USERS = st.sampled_from(["app", "app:staff", "7", "7:7", ":", "\u0663", "9" * 5000])
SCRAPS = st.sampled_from(
    [*"\n\r\\'\"$#{}:-+=[], a\0\x85", "$A", "${A:-", "${B+", "<<E", "--chown=", "FROM ", "ENV "]
)
WORDS = st.lists(SCRAPS | st.characters(codec="utf-8"), max_size=6).map("".join)
JSON_WORDS = SOURCES | PLACES | st.sampled_from(["", "\0", "\ud800", '"', "$A"])
LINES = mostly(
    st.one_of(
        st.builds("COPY {} {}".format, SOURCES, PLACES),
        st.builds("COPY --chown={} --chmod={} a x".format, USERS, st.sampled_from(["644", "9"])),
        st.builds("WORKDIR {}".format, PLACES),
        st.builds("USER {}".format, USERS),
        st.builds("{} A={}".format, st.sampled_from(["ENV", "ARG"]), WORDS),
        st.builds(
            "{} {}".format,
            st.sampled_from(["COPY", "RUN"]),
            st.lists(JSON_WORDS, min_size=1, max_size=3).map(json.dumps),
        ),
    ),
    st.builds("{} {}".format, st.sampled_from(SUPPORTED), WORDS),
)
STARTS = mostly(st.just("FROM base"), st.builds("ARG A=base\nFROM {}".format, WORDS | PLACES))
WHOLE = st.builds(lambda *lines: "\n".join(lines), STARTS, LINES, LINES | st.just(""))
DOCKERFILES = mostly(WHOLE, st.builds(spliced, WHOLE, edits(SCRAPS)))
IGNORED = mostly(st.just(""), st.lists(st.sampled_from([*"ad!*[]-/\\\n^", "**"])).map("".join))

KNOWN = [
    ("FROM base\nWORKDIR " + "x/" * 1500, ""),
    ("FROM base\nCOPY a " + "x/" * 1500, ""),
    ("FROM base\nUSER " + "9" * 5000, ""),
    ('FROM base\nRUN ["\\u0000"]', ""),
    ('FROM base\nCOPY ["a", "\\ud800"]', ""),
    ("FROM base\nCOPY a a", "[d-a]"),
]


class ReachedRunError(Exception):
    pass


@pytest.fixture
def folder(tmp_path):
    folder = tmp_path / "context"
    (folder / "d").mkdir(parents=True)
    for name in ("a", "d/b"):
        (folder / name).write_text(name)
    (tmp_path / "canary").write_bytes(CANARY)
    for name, target in {"out": tmp_path / "canary", "up": "..", "loop": "loop"}.items():
        (folder / name).symlink_to(target)
    return folder


def test_any_dockerfile_is_built_or_refused(fuzz, store, folder, tmp_path, monkeypatch):
    def pull(*_):
        raise ImageError("This test asks no registry.")

    async def run(_, command):
        frames.c_strings(*command)  # as a sandbox would
        raise ReachedRunError

    (tmp_path / "base.tar").write_bytes(BASE)
    import_image(store, str(tmp_path / "base.tar"), "base")
    monkeypatch.setattr(in_sandbox, "import_image", pull)
    monkeypatch.setattr(in_sandbox._Builder, "_run_in_sandbox", run)
    build = Build(folder, tmp_path / "Dockerfile", "built")

    def check(texts):
        build.dockerfile.write_text(texts[0])
        (folder / ".dockerignore").write_text(texts[1])
        try:
            image = asyncio.run(in_sandbox.build_in_sandboxes(build, store, None))
        except ReachedRunError:
            return "run"
        except ImageError as error:
            message = str(error)
        else:
            assert store.get("built") == image
            assert not any(CANARY in file.read_bytes() for file in image.layers)
            return "with a new layer" if len(image.layers) > 1 else "built"
        assert "Dockerfile" in message or "Without Docker" in message
        return "refused"

    inputs = st.tuples(DOCKERFILES, IGNORED)
    outcomes = fuzz.run(check, inputs, quick=120, long=2500, known=KNOWN)
    assert outcomes.keys() >= {"built", "with a new layer", "refused"}
