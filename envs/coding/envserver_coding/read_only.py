"""For hosts on which a sandbox can change only a few folders of its image, and has no root."""

from envserver import Sandbox

GET_WRITABLE_IMAGES = "Use a backend with writable images, such as namespace with overlays."


async def has_read_only_image(sandbox: Sandbox) -> bool:
    return not (await sandbox.run('test -n "$ENVSERVER_READ_ONLY_IMAGE"')).exit_code
