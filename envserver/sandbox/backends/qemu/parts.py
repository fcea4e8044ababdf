"""The read-only files that a machine is given, and its first disk."""

import io
import shutil
import tarfile
from pathlib import Path

from envserver.sandbox.backends.launched.roots import Root
from envserver.sandbox.backends.qemu.kernel import Kernel, write_initramfs
from envserver.sandbox.ids import host_ids
from envserver.sandbox.limits import MIB
from envserver.sandbox.programs import (
    GUEST,
    GUEST_PATH,
    LAUNCHER,
    MACHINE,
    Word,
    find_program,
    run_program,
)

MACHINE_PATH = "/opt/envserver/machine"
# What the user's own OS must run as root at each boot.
START_LINE = f"tar -xf /dev/vdb -C / && {MACHINE_PATH}"
CLOUD_INIT = {
    "meta-data": "instance-id: envserver\nlocal-hostname: sandbox\n",
    "network-config": "version: 2\nethernets: {}\n",
    "user-data": (
        "#cloud-config\nssh_genkeytypes: []\nwrite_files:\n"
        "- path: /var/lib/cloud/scripts/per-boot/envserver\n"
        f"  permissions: '0755'\n  content: \"#!/bin/sh\\n{START_LINE}\\n\"\n"
    ),
}
# The journal, and a sixteenth for inodes and the rest, so that `disk_mb` is left for files.
JOURNAL_MB, SHARE_FOR_FILES = 4, 15 / 16


def write_parts_of_layers(root: Root, kernel: Kernel, folder: Path) -> None:
    shutil.copyfile(kernel.file, folder / "kernel")
    write_initramfs(kernel, folder / "initramfs")
    host_ids().give(folder)
    # From inside, where the layers are one tree and their ids are the image's own.
    command: list[Word] = [
        *(LAUNCHER, "--kind", "beside", "--until", "exit", "--box", folder, "--scratch-bytes", MIB),
        *root.options,
        *("--", find_program("mkfs.erofs", "erofs-utils")),
        *(() if host_ids().others else ("--all-root",)),
        *("/tmp/box/root.erofs", "/tmp/root"),
    ]
    run_program(command, "Could not make the machine's file system")


def write_parts_of_disk(folder: Path) -> None:
    import pycdlib

    with tarfile.open(folder / "tools.tar", "w") as archive:
        for program, path in ((GUEST, GUEST_PATH), (MACHINE, MACHINE_PATH)):
            entry, content = tarfile.TarInfo(path[1:]), program.read_bytes()
            entry.mode, entry.size = 0o755, len(content)
            archive.addfile(entry, io.BytesIO(content))
    seed = pycdlib.PyCdlib()
    seed.new(vol_ident="cidata", joliet=3)
    for number, (name, text) in enumerate(CLOUD_INIT.items()):
        seed.add_fp(io.BytesIO(text.encode()), len(text), f"/{number}.;1", joliet_path=f"/{name}")
    seed.write(str(folder / "seed.iso"))
    seed.close()


def write_empty_disk(file: Path, size_mb: int) -> None:
    raw, failure = file.with_suffix(".raw"), "Could not make the machine's disk"
    features = ["-O", "^resize_inode", "-E", "lazy_itable_init,lazy_journal_init,nodiscard"]
    layout = ["-b", 4096, "-i", 8192, "-m", 0, "-J", f"size={JOURNAL_MB}"]
    size = f"{max(round(size_mb / SHARE_FOR_FILES) + JOURNAL_MB, 2 * JOURNAL_MB + 1)}M"
    mke2fs = find_program("mke2fs", "e2fsprogs")
    run_program([mke2fs, "-q", "-t", "ext4", *features, *layout, raw, size], failure)
    run_program([_qemu_img(), "convert", "-f", "raw", "-O", "qcow2", raw, file], failure)
    raw.unlink()


def write_disk_over(base: Path, file: Path) -> None:
    command = [_qemu_img(), "create", "-f", "qcow2", "-F", "qcow2", "-b", base, file]
    run_program(command, "Could not make the machine's disk")


def _qemu_img() -> str:
    return find_program("qemu-img", "qemu-utils")
