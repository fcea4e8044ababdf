"""Bootable disks, which the `vm` backend starts."""

import json
from pathlib import Path

from envserver.sandbox.errors import ImageError
from envserver.sandbox.images.image import Description, digest_of_file
from envserver.sandbox.images.staging import Staging
from envserver.sandbox.programs import find_program, run_program

QCOW2_MAGIC = b"QFI\xfb"
BOOT_SIGNATURE = b"\x55\xaa"


def disk_format(file: Path) -> str | None:
    """Named by us, since QEMU's own guess would follow a description to any file of the host."""
    with file.open("rb") as content:
        first_sector = content.read(512)
    if first_sector.startswith(QCOW2_MAGIC):
        return "qcow2"
    is_compressed = first_sector.startswith((b"\x1f\x8b", b"\xfd7zXZ", b"\x28\xb5\x2f\xfd"))
    return "raw" if first_sector[510:] == BOOT_SIGNATURE and not is_compressed else None


def read_disk(file: Path, kind: str, staging: Staging) -> Description:
    tool, failure = find_program("qemu-img", "qemu-utils"), f"Could not read {file}"
    source = ["-f", kind, file.absolute()]
    details = json.loads(run_program([tool, "info", "--output=json", *source], failure))
    if "backing-filename" in details or "data-file" in str(details.get("format-specific")):
        raise ImageError(f"{file} refers to another file. Join them with `qemu-img convert` first.")
    measured = run_program([tool, "measure", "--output=json", "-O", "qcow2", *source], failure)
    staging.require_room(json.loads(measured)["required"])
    copy = staging.new_file()
    run_program([tool, "convert", "-O", "qcow2", *source, copy], failure)
    digest = digest_of_file(copy)
    if not staging.store.disk_file(digest).exists():  # a running machine may have it open
        staging.store.move_in(copy, staging.store.disk_file(digest))
    return Description(disk=digest)
