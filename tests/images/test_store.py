"""Importing into the store, refusing what is unsound, and removing what is unused."""

import asyncio
import contextlib
import copy
import gzip
import json
import lzma
import os
import random
import shutil
import subprocess
import tarfile
from pathlib import Path

import pyarrow
import pytest

from envserver.sandbox import SandboxLimits, SandboxSpec, start_sandbox
from envserver.sandbox.backends.namespace import NamespaceBackend
from envserver.sandbox.errors import ImageError
from envserver.sandbox.images import layer_formats
from envserver.sandbox.images.importing import export_image, import_image
from envserver.sandbox.images.store import ImageStore
from tests.command_line import ENVSERVER, run_envserver, variables
from tests.images.making import busybox_layer, contents, digest, entry, layer, write_layout
from tests.programs import need_program
from tests.sandbox.support import root_only

MIB = 1 << 20
GOOD = layer(entry("good", content=b"good"))


def zstd(content):
    return pyarrow.compress(content, "zstd", asbytes=True)


@pytest.mark.parametrize("compress", [gzip.compress, zstd, bytes])
def test_an_image_has_one_digest_however_it_travels(store, tmp_path, compress):
    settings = {"Env": ["A=b=c"], "WorkingDir": "/app", "User": "42"}
    layout = write_layout(tmp_path / "layout", GOOD, compress=compress, **settings)
    first = import_image(store, str(layout), "first")
    assert first.description.variables == {"A": "b=c"}
    assert first.layers[0].read_bytes() == GOOD

    archive = shutil.make_archive(tmp_path / "archive", "gztar", layout)
    export_image(store, "first", tmp_path / "exported.tar")
    other = ImageStore(tmp_path / "other", tmp_path / "cache")
    assert import_image(other, str(tmp_path / "exported.tar"), "a") == first
    assert import_image(store, archive, "second") == first
    assert len(list(store.folder.glob("layers/*"))) == 1


@pytest.mark.parametrize("compress", [gzip.compress, lzma.compress, zstd, bytes])
def test_a_tar_file_of_a_root_is_an_image(store, tmp_path, compress):
    (tmp_path / "root.tar").write_bytes(compress(GOOD))
    assert import_image(store, str(tmp_path / "root.tar"), "a").description.layers == (
        digest(GOOD),
    )


UNSAFE = {
    "a path that climbs": [entry("../canary", content=b"x")],
    "one that climbs later": [entry("a/../../canary", content=b"x")],
    "a path through an absolute link": [entry("a", "symlink", to="OUT"), entry("a/canary")],
    "through a second name for it": [
        entry("a", "symlink", to="OUT"),
        entry("b", "link", to="a"),
        entry("b/canary"),
    ],
    "through a folder that became one": [
        entry("a", "folder"),
        entry("a", "symlink", to="OUT"),
        entry("a/b/canary"),
    ],
    "a link that climbs": [entry("a/b", "symlink", to="../../canary")],
    "a hard link that climbs": [entry("a", "link", to="../canary")],
    "a hard link to the host": [entry("a", "link", to="OUT/canary")],
    "a hard link through a link": [
        entry("a/canary"),
        entry("a", "symlink", to="OUT"),
        entry("b", "link", to="a/canary"),
    ],
    "a deletion that climbs": [entry("a/.wh...")],
}


@pytest.mark.parametrize("case", UNSAFE)
def test_what_leaves_the_root_is_refused(store, add, tmp_path, case):
    add("earlier", layer(entry("earlier")))
    (tmp_path / "canary").write_text("canary")
    before = contents(store)
    entries = copy.deepcopy(UNSAFE[case])
    for info, _ in entries:
        info.linkname = info.linkname.replace("OUT", str(tmp_path))
    with pytest.raises(ImageError, match="is refused"):
        add("unsafe", GOOD, layer(*entries))
    assert contents(store) == before

    # Nor is it unpacked if somebody puts it into a shared store by hand.
    (planted := tmp_path / "planted.tar").write_bytes(layer(*entries))
    with pytest.raises(Exception, match="Could not unpack"):
        layer_formats.unpacked(planted, store.cache)
    assert (tmp_path / "canary").read_text() == "canary"


def damage_blob(layout):
    blob = max(layout.glob("blobs/sha256/*"), key=lambda file: file.stat().st_size)
    blob.write_bytes(gzip.compress(layer(entry("other"))))


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (damage_blob, "wrong digest"),
        (lambda layout: shutil.rmtree(layout / "blobs"), "has no file blobs/"),
        (lambda layout: (layout / "index.json").write_text("{"), "malformed"),
        (lambda layout: (layout / "index.json").write_text("{}"), "no configuration"),
        (lambda layout: (layout / "index.json").unlink(), "no OCI layout"),
        (
            lambda layout: (layout / "index.json").write_text(
                json.dumps({"manifests": [{"digest": "sha256:../../index.json"}]})
            ),
            "malformed",
        ),
    ],
)
def test_a_damaged_layout_is_refused(store, add, tmp_path, damage, message):
    add("earlier", GOOD)
    before = contents(store)
    noise = layer(entry("noise", content=random.Random(0).randbytes(5000)))
    damage(layout := write_layout(tmp_path / "damaged", layer(entry("sound")), noise))
    with pytest.raises(ImageError, match=message):
        import_image(store, str(layout), "earlier")
    assert contents(store) == before


def test_other_faults_are_named(store, add, tmp_path):
    with pytest.raises(ImageError, match="wrong digest"):
        add("swapped", GOOD, compress=lambda _: layer(entry("other")))
    with pytest.raises(ImageError, match="not a whole tar file"):
        add("cut", layer(entry("a", content=bytes(9000)), entry("b"))[:3000])
    with pytest.raises(ImageError, match="not a whole tar file"):
        add("torn", layer(entry("a"), entry("b")).replace(b"b\0\0", b"c\0\0", 1))
    with pytest.raises(ImageError, match="is for linux/s390x"):
        add("foreign", GOOD, platform="s390x")
    with pytest.raises(ImageError, match="cannot name an image"):
        add("../name", GOOD)
    (tmp_path / "notes.txt").write_text("words\n" * 500)
    with pytest.raises(ImageError, match="neither a whole tar file nor a disk image"):
        import_image(store, str(tmp_path / "notes.txt"), "a")
    with pytest.raises(ImageError, match="There is no file"):
        import_image(store, "absent.tar", "a")
    with pytest.raises(ImageError, match=r"No image 'absent'.*image import"):
        store.get("absent")
    assert store.names() == {}


def test_the_unpacked_size_is_limited(store, tmp_path):
    with (tmp_path / "hole").open("wb") as file:
        file.truncate(64 * MIB)
    subprocess.run(["tar", "-Scf", "sparse.tar", "hole"], cwd=tmp_path, check=True)
    layers = {
        "compressed": [layer(entry("zeros", content=bytes(8 * MIB)))],
        "sparse": [(tmp_path / "sparse.tar").read_bytes()],
        "empty files": [layer(*(entry(str(n)) for n in range(1500)))],
        "in sum": [layer(entry(name, content=bytes(3 * MIB))) for name in "ab"],
    }
    for name, each in layers.items():
        with pytest.raises(ImageError, match=r"larger than 4 MiB \(--max-mb\)"):
            import_image(store, str(write_layout(tmp_path / name, *each)), "large", max_mb=4)
    assert set(contents(store)) == {"format"}


def test_a_disk_that_refers_to_another_file_is_refused(store, tmp_path):
    (tmp_path / "canary").write_bytes(bytes(MIB))
    create = [need_program("qemu-img", "qemu-utils"), "create", "-f", "qcow2", "-F", "raw", "-b"]
    subprocess.run([*create, tmp_path / "canary", tmp_path / "disk"], check=True)
    with pytest.raises(ImageError, match="refers to another file"):
        import_image(store, str(tmp_path / "disk"), "disk")


async def test_several_processes_import_one_image_at_once(tmp_path):
    large = layer(entry("large", content=random.Random(0).randbytes(20 * MIB)))
    layout = write_layout(tmp_path / "layout", busybox_layer(), large, compress=bytes)
    commands = [["import", layout, "--name", "same"]] * 3 + [["prune"]]
    running = [
        subprocess.Popen([*ENVSERVER, "image", *command], env=variables(tmp_path / "data"))
        for command in commands
    ]
    assert [process.wait() for process in running] == [0] * 4
    store = ImageStore(tmp_path / "data/images", tmp_path / "cache")
    files = contents(store)
    assert len(files) == 5
    assert all(files[f"layers/{file.name}"][7:] == file.stem for file in store.get("same").layers)


async def test_prune_keeps_what_has_a_name_or_a_user(store, add, run_in):
    base, own = busybox_layer(), [layer(entry(name)) for name in ("a", "b", "c")]
    named, used, unused = (add(f"image{n}", base, each) for n, each in enumerate(own))
    for image in (named, used, unused):
        await run_in(image, "true")
    with contextlib.closing(ImageStore(store.folder, store.cache.folder)) as server:
        server.use("image1")
        store.forget("image1")
        store.forget("image2")
        assert store.prune() >= len(own[2])
        assert [image.layers[1].exists() for image in (named, used, unused)] == [True, True, False]
        assert not list(store.cache.folder.glob(f"{unused.layers[1].stem}*"))
        assert await run_in(used, "ls /b") == "/b\n"
    store.prune()
    assert not used.layers[1].exists()
    assert list(store.names()) == ["image0"]


@pytest.mark.parametrize("damaged", ["images", "layers"])
def test_a_damaged_image_can_be_imported_again_or_removed(store, add, damaged):
    for repair in (lambda: add("a", GOOD), lambda: store.forget("a:latest:latest")):
        add("a", GOOD)
        (file,) = (store.folder / damaged).iterdir()
        file.write_text("{") if damaged == "images" else file.unlink()
        with pytest.raises(ImageError, match="Import a again, or remove it"):
            store.names()
        repair()
        assert all(image.layers[0].exists() for image in store.names().values())


def test_a_folder_of_other_files_or_a_later_format_is_left_alone(store, add):
    (store.folder / "layers").mkdir(parents=True)
    (store.folder / "layers/mine.png").touch()
    with pytest.raises(ImageError, match="holds other files"):
        store.prune()
    (store.folder / "format").write_text("2\n")
    for attempt in (store.prune, lambda: store.get("any"), lambda: add("any", GOOD)):
        with pytest.raises(ImageError, match=r"format 2\. Upgrade"):
            attempt()
    assert (store.folder / "layers/mine.png").exists()


def test_a_store_of_format_1_opens(tmp_path):
    """The folder is frozen. Never write it again."""
    folder = shutil.copytree(Path(__file__).with_name("store-format-1"), tmp_path / "store")
    store = ImageStore(folder, tmp_path / "cache")
    assert store.prune() == 0
    (name, image), *_ = store.names().items()
    assert (name, image.description.workdir, image.description.user) == ("team/a:1", "/app", "42")
    assert image.description.variables == {"A": "é"}
    assert image.description.digest == image.digest
    with tarfile.open(image.layers[0]) as archive:
        assert archive.extractfile("good").read() == b"good"


async def test_a_hundred_sandboxes_store_their_image_once(store, add, namespaces, tmp_path):
    image = add("a", busybox_layer(), layer(entry("large", content=os.urandom(20 * MIB))))

    def used_mb():
        folders = [store.folder, store.cache.folder, tmp_path / "sandboxes"]
        sizes = subprocess.run(["du", "-smc", *folders], capture_output=True, text=True).stdout
        return int(sizes.split()[-2])

    async with contextlib.AsyncExitStack() as stack:

        async def start_and_read():
            sandbox = await start_sandbox(namespaces, SandboxLimits(), spec=SandboxSpec(image))
            await stack.enter_async_context(sandbox)
            assert (await sandbox.run("stat -c %s /large")).text == f"{20 * MIB}\n"

        await start_and_read()
        with_one = used_mb()
        await asyncio.gather(*(start_and_read() for _ in range(99)))
        assert 40 < with_one <= used_mb() < with_one + 5


@root_only
async def test_erofs_layers_are_read_from_a_shared_folder_and_never_unpacked(store, add, tmp_path):
    need_program("mkfs.erofs", "erofs-utils")
    lower = layer(entry("gone"), entry("d/old"), entry("theirs", content=b"x", owner=42))
    image = add("a", busybox_layer(), lower, layer(entry(".wh.gone"), entry("d/.wh..wh..opq")))
    layer_formats.write_erofs(image, store)
    for tar in image.layers:
        tar.write_bytes(b"")  # so nothing can have read them
    mounts = Path("/proc/mounts").read_text()

    elsewhere = ImageStore(store.folder, tmp_path / "another machines cache")
    with contextlib.closing(NamespaceBackend(tmp_path / "sandboxes", [], elsewhere)) as backend:
        spec = SandboxSpec(elsewhere.get("a"))
        async with await start_sandbox(backend, SandboxLimits(), spec=spec) as sandbox:
            result = await sandbox.run("stat -c %u /theirs; ls /d /gone; echo ok >f; cat f")
            assert "erofs" not in Path("/proc/mounts").read_text().replace(mounts, "")
    assert result.stdout == b"42\n/d:\nok\n"
    assert not any(list(elsewhere.cache.folder.glob(f"{tar.stem}*")) for tar in image.layers)


@pytest.mark.slow
def test_the_commands_pin_list_export_and_remove(tmp_path):
    def envserver(data, *arguments):
        result = run_envserver(tmp_path / data, *arguments, "--json")
        assert result.returncode == 0, result.stderr
        return json.loads(result.stdout)

    pinned = envserver("here", "image", "pin", "grader", "--compact")
    envserver("here", "image", "export", "grader", tmp_path / "grader.tar")
    assert envserver("there", "image", "import", tmp_path / "grader.tar") == pinned
    assert envserver("there", "image", "list") == [pinned]
    assert envserver("there", "run", "coding", "-n", 2, "--image", "grader")["mean_reward"] == 1
    start = envserver("there", "show", "last")["start"]
    assert (start["image"], start["image_digest"]) == ("grader", pinned["digest"])
    assert envserver("there", "replay")["same"]

    envserver("there", "image", "remove", "grader")
    assert envserver("there", "image", "prune")["freed_bytes"] >= pinned["bytes"]
    assert list(tmp_path.glob("there/image-cache/*")) == []
    refused = run_envserver(tmp_path / "there", "run", "coding", "--image", "grader")
    assert (refused.returncode, "No image 'grader'" in refused.stderr) == (2, True)
    shutil.rmtree(tmp_path)
