"""Building a Dockerfile, in sandboxes and with Docker."""

import codecs
import subprocess

import pytest

from envserver.sandbox.backends import namespace
from envserver.sandbox.backends.launched.features import MissingFeature
from envserver.sandbox.building.builders import build_image
from envserver.sandbox.building.request import Build
from envserver.sandbox.errors import ImageError, SandboxError
from envserver.sandbox.images.importing import import_image
from envserver.sandbox.images.pinning import write_host_layer
from tests.images.making import busybox_layer
from tests.programs import need_program
from tests.web import serving_folder

DOCKERFILE = r"""
ARG BASE=base
FROM ${BASE} AS only
ARG WHO=nobody
ARG UNSET
ENV GREETING="hello $WHO" EMPTY= \
    # a remark
    KEPT='$WHO' FALLBACK=${UNSET:-none}
ENV OLD a b
WORKDIR /srv
WORKDIR app
COPY --chown=app:staff data/ data/
COPY *.txt ./
COPY ["with space", "/bin/tool"]
RUN echo "$GREETING $WHO" >made && chown 7:8 made && rm /etc/group a.txt && chown 42 .
RUN rm -r data/sub && mkdir data/sub && touch data/sub/new && ln made twin
USER app
RUN ["sh", "-c", "id -u >who"]
"""
DESCRIBE = """
id -u; pwd; echo "$GREETING|$EMPTY|$KEPT|$FALLBACK|$OLD|$WHO"; cat made who /usr/bin/tool
find . | sort | while read -r f; do stat -c '%n %u:%g' $f; done; stat -c %N /bin; ls /etc/group
"""
EXPECTED = """42
/srv/app
hello you||$WHO|none|a b|
hello you you
42
spaced
. 42:43
./b.txt 0:0
./data 42:43
./data/link 42:43
./data/one 42:43
./data/sub 0:0
./data/sub/new 0:0
./made 7:8
./twin 7:8
./who 42:43
'/bin' -> 'usr/bin'
ls: /etc/group: No such file or directory
[Exit code 1.]"""


@pytest.fixture
def context(tmp_path, add):
    add("base", busybox_layer())
    folder = tmp_path / "context"
    (folder / "data/sub").mkdir(parents=True)
    for name in ("a.txt", "b.txt", "secret.txt", "data/one", "data/sub/old"):
        (folder / name).write_text(name)
    (folder / "with space").write_text("spaced\n")
    (folder / "data/link").symlink_to("one")
    (folder / ".dockerignore").write_text("# a remark\nsecret*\n")
    return folder


@pytest.fixture
def build(context, store, tmp_path, with_root):
    async def build(text, builder="sandbox", **options):
        (context / "Dockerfile").write_bytes(text if isinstance(text, bytes) else text.encode())
        build.lines = []
        request = Build(
            context, context / "Dockerfile", "built", report=build.lines.append, **options
        )
        return await build_image(request, store, tmp_path / "sandboxes", builder)

    return build


@pytest.mark.parametrize("builder", ["sandbox", pytest.param("docker", marks=pytest.mark.slow)])
async def test_both_builders_make_the_same_system(build, run_in, provide, builder):
    with provide(builder):
        image = await build(DOCKERFILE, builder, arguments={"WHO": "you"})
    assert await run_in(image, DESCRIBE) == EXPECTED


async def test_steps_are_cached_until_what_they_stand_on_changes(build, context):
    text = "FROM base\nRUN head -c 9 /dev/urandom >/a\nCOPY a.txt /\nARG N\nRUN cat /a.txt >/b\n"
    first = await build(text)
    (context / "a.txt").touch()
    assert (await build(text), build.lines.count("  cached")) == (first, 2)
    await build(text, arguments={"N": "1"})
    assert build.lines.count("  cached") == 1
    (context / "a.txt").write_text("changed")
    changed = await build(text)
    assert [a == b for a, b in zip(first.layers, changed.layers, strict=True)] == [1, 1, 0, 0]


async def test_a_file_saved_on_windows_builds_alike(build):
    text = "FROM base\nENV A=é \\\n  B=c\nrun echo >/a\n"
    windows = text.replace("\n", "\r\n")
    forms = [text, codecs.BOM_UTF8 + windows.encode(), windows.encode("utf-16")]
    assert len({await build(each) for each in forms}) == 1


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("FROM base\nADD a b\nCMD c\n", r"ADD \(line 2\), CMD \(line 3\)\. Use only FROM, RUN"),
        ("FROM base\nRUN --mount=type=cache a", r"RUN --mount \(line 2\)"),
        ("FROM base\nFROM base\nCOPY --from=0 a b", r"COPY --from \(line 3\), a second FROM"),
        ("FROM base\nRUN cat <<EOF\nEOF", "RUN with a here-document"),
        ("FROM base\nCOPY a.txt /etc/passwd/a", "/etc/passwd is a file"),
        ("FROM base\nWORKDIR /etc/passwd", "/etc/passwd is a file"),
        ("RUN true", "must begin with FROM"),
        ("FROM base\n\nRUN echo no; exit 3", r"Line 3 .*RUN failed: no \[Exit code 3"),
        ("FROM base\nUSER absent", "Line 2 .*no user 'absent'"),
        ('FROM base\nENV A="b', "Line 2 .*quote is not closed"),
        ("FROM base\nENV A=${B#c}", r"Line 2 .*only \$A"),
        ("FROM base\nCOPY ../canary /", "outside the build's folder"),
        ("FROM base\nCOPY out /", "a link that leaves the build's folder"),
        ("FROM base\nCOPY secret.txt /", "no secret.txt, or .dockerignore leaves it out"),
        ("FROM base\nCOPY a.txt b.txt /one", "must end in a slash"),
        ("FROM scratch\nRUN true", "/bin/sh: No such file"),
    ],
)
async def test_faults_are_named(build, context, store, text, message):
    (context.parent / "canary").touch()
    (context / "out").symlink_to(context.parent / "canary")
    with pytest.raises(ImageError, match=message):
        await build(text)
    assert list(store.names()) == ["base"]


@pytest.mark.slow
async def test_under_docker_a_tasks_steps_reach_only_what_is_allowed(
    build, run_in, provide, tmp_path
):
    (tmp_path / "web").mkdir()
    (tmp_path / "web/page").write_text("fetched")
    with provide("docker"), serving_folder(tmp_path / "web") as (host, _):
        text = f"FROM base\nRUN wget -O /page http://{host}/page\nADD a.txt ${{NO_SUCH}}/"
        with pytest.raises(ImageError, match="non-zero code"):
            await build(text, "docker", is_trusted=False)
        assert "403 Forbidden" in "".join(build.lines)
        image = await build(text, "docker", is_trusted=False, allowed_hosts=(host,))
        for step in (
            f"ADD http://{host}/page /",
            f'ADD ["http://{host}/page","/"]',
            f"ARG A=http://{host}/page\nadd a.txt $A /",
            f"ONBUILD ADD http://{host}/page /",
        ):
            with pytest.raises(ImageError, match="may name only plain files"):
                await build(f"FROM base\n{step}", "docker", is_trusted=False)
    assert await run_in(image, "cat /page /a.txt; echo $http_proxy") == "fetcheda.txt\n"


async def test_a_package_manager_installs_from_an_allowed_host(build, store, run_in, tmp_path):
    package = tmp_path / "package"
    (package / "DEBIAN").mkdir(parents=True)
    (package / "srv").mkdir()
    (package / "srv/data").write_text("installed\n")
    control = "Package: a\nVersion: 1\nArchitecture: all\nMaintainer: none\nDescription: a test\n"
    (package / "DEBIAN/control").write_text(control)
    (package / "DEBIAN/postinst").write_text("#!/bin/sh\nchown 42:43 /srv/data\n")
    (package / "DEBIAN/postinst").chmod(0o755)
    (tmp_path / "web").mkdir()
    subprocess.run([need_program("dpkg-deb"), "-b", package, tmp_path / "web/a.deb"], check=True)
    tools = ["dpkg", "dpkg-deb", "dpkg-split", "ldconfig", "start-stop-daemon", "busybox"]
    write_host_layer(tmp_path / "debian.tar", [], compact=True, programs=tools)
    import_image(store, str(tmp_path / "debian.tar"), "debian")

    with serving_folder(tmp_path / "web") as (host, _):
        text = f"""
            FROM debian
            RUN busybox wget http://{host}/a.deb && mkdir -p /var/lib/dpkg/info /var/log
            RUN dpkg --install a.deb
        """
        with pytest.raises(ImageError, match="403 Forbidden"):
            await build(text)
        image = await build(text, allowed_hosts=(host,))
    assert await run_in(image, "cat /srv/data; stat -c %u:%g /srv/data") == "installed\n42:43\n"


@pytest.mark.parametrize("lacking", ["overlays", "user namespaces"])
async def test_a_run_is_refused_where_images_are_not_writable(build, monkeypatch, lacking):
    def missing_features(folder):
        if lacking == "user namespaces":
            raise SandboxError("It lacks user namespaces.")
        return {lacking: MissingFeature(lacking, "", "It lacks overlays.", "")}

    monkeypatch.setattr(namespace, "missing_features", missing_features)
    await build("FROM base\nCOPY data /data")
    with pytest.raises(ImageError, match=f"Line 3.*RUN needs a writable image.*lacks {lacking}"):
        await build("FROM base\nUSER app\nRUN touch /tmp/a")
