"""Starts on a 2 GB image beside starts on a 100 MB one, and the disk that sandboxes add."""

import argparse
import contextlib
import io
import os
import shutil
import tarfile
import tempfile
from functools import partial
from pathlib import Path

import uvloop

from benchmarks.comparison import compare
from benchmarks.sandboxes import opened, started
from envserver.episodes.host.data_folder import image_store
from envserver.sandbox import Backend, SandboxError, SandboxSpec
from envserver.sandbox.folders import remove_tree
from envserver.sandbox.images.image import Image
from envserver.sandbox.images.importing import import_image
from envserver.sandbox.images.layer_formats import write_erofs
from envserver.sandbox.images.pinning import write_host_layer
from envserver.sandbox.images.store import ImageStore

MB = 10**6
SMALL_MB, LARGE_MB, FILE_BYTES = 100, 2000, 100_000
BACKENDS = ("namespace", "docker", "gvisor", "microvm", "vm")
STARTS = 3


def make_image(store: ImageStore, size_mb: int, folder: Path) -> Image:
    """Python and everyday programs, filled up with files of random bytes."""
    write_host_layer(file := folder / "root.tar", [], compact=True)
    with tarfile.open(file, "a") as archive:
        while archive.offset < size_mb * MB:
            entry = tarfile.TarInfo(f"filling/{archive.offset // (20 * MB)}/{archive.offset}")
            entry.size = FILE_BYTES
            archive.addfile(entry, io.BytesIO(os.urandom(FILE_BYTES)))
    image = import_image(store, str(file), f"{size_mb}mb")
    file.unlink()
    return image


async def start_on(backend: Backend, image: Image, starts: int = STARTS) -> int:
    for _ in range(starts):
        async with started(backend, SandboxSpec(image)):
            pass
    return starts


async def first_start(data: Path, image: Image) -> int:
    """As on a machine that has only been given the store's folder."""
    remove_tree(data / "image-cache")
    async with opened("namespace", data) as backend:
        return await start_on(backend, image, starts=1)


async def disk_of_many(backend: Backend, image: Image, data: Path) -> str:
    count = 20 if "vm" in backend.name else 100  # for the machines' memory
    os.sync()
    before = shutil.disk_usage(data).used
    async with contextlib.AsyncExitStack() as stack:
        for _ in range(count):
            await stack.enter_async_context(started(backend, SandboxSpec(image)))
        os.sync()
        return f"{count} at once add {(shutil.disk_usage(data).used - before) / MB:.0f} MB"


async def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.image_size", description=__doc__)
    parser.add_argument("backends", nargs="*", default=BACKENDS)
    parser.add_argument("--rounds", type=int, default=7)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory(dir="/var/tmp") as name:
        data, store = Path(name), image_store(Path(name))
        large, small = (make_image(store, size_mb, data) for size_mb in (LARGE_MB, SMALL_MB))
        for choice in options.backends:
            try:
                async with opened(choice, data) as backend:
                    starts = await compare(
                        partial(start_on, backend, large),
                        partial(start_on, backend, small),
                        options.rounds,
                    )
                    print(f"{choice}, 2 GB against 100 MB: {starts.summary(as_rate=False)}")
                    print(f"  {await disk_of_many(backend, large, data)}")
            except SandboxError as error:
                print(error)
        if os.geteuid() == 0:
            for image in (large, small):
                write_erofs(image, store)
            starts = await compare(
                partial(first_start, data, large), partial(first_start, data, small), options.rounds
            )
            print(f"A first start from EROFS layers: {starts.summary(as_rate=False)}")


uvloop.run(main())
