"""Finds Chromium, and runs it in a sandbox of its own."""

import contextlib
import itertools
from collections.abc import AsyncIterator
from dataclasses import dataclass, field

from playwright.async_api import Browser, Error, Playwright

from envserver import Sandbox, SetupError
from envserver_browser.driving.relay import Line, Relay

PROGRAMS = (
    "chromium-headless-shell",
    "chrome-headless-shell",
    "chromium",
    "chromium-browser",
    "google-chrome",
)
FLAGS = (
    "--headless",
    "--remote-debugging-pipe",
    # Its own sandbox needs namespaces, which ours forbids.
    "--no-sandbox",
    "--no-first-run",
    "--no-startup-window",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-dev-shm-usage",
    # With a prefix it starts them by its own path. Not every sandbox can run /proc/self/exe.
    "--renderer-cmd-prefix=env",
    "--utility-cmd-prefix=env",
    # Fewer processes start sooner and take less memory.
    "--no-zygote",
    "--disable-gpu",
    "--in-process-gpu",
    "--enable-features=NetworkServiceInProcess2",
    # An action must have the same effect whenever it comes.
    "--disable-back-forward-cache",
    "--disable-background-timer-throttling",
    "--disable-renderer-backgrounding",
    "--disable-popup-blocking",
    "--disable-smooth-scrolling",
    "--allow-pre-commit-input",
    "--disable-features=PaintHolding,HttpsUpgrades,RenderDocument",
    # A device with a mouse, for style sheets that ask.
    "--blink-settings=primaryHoverType=2,availableHoverTypes=2,"
    "primaryPointerType=4,availablePointerTypes=4",
)
# DevTools reads descriptor 3 and writes 4.
WITH_PIPE = 'exec "$@" --user-data-dir="${TMPDIR:-/tmp}/profile" 3<&0 4>&1 </dev/null >&2'
FIRST_PORT = 10000


async def find_chromium(sandbox: Sandbox, path: str) -> str:
    """Raises SetupError."""
    try:
        (await sandbox.listen(FIRST_PORT)).close()
    except OSError as error:
        raise SetupError(
            "A browser needs a sandbox with a loopback, and this backend has none here. Choose "
            "another with --backend; `envserver doctor` lists them."
        ) from error
    first_found = 'for name; do command -v "$name" && break; done'
    found = await sandbox.run(["sh", "-c", first_found, "sh", *([path] if path else PROGRAMS)])
    if found.exit_code == 0:
        return found.stdout.decode().strip()
    if path:
        raise SetupError(
            f"ENVSERVER_BROWSER_PATH is {path!r}, which no sandbox can run. Sandboxes see the "
            "programs under /usr, or those of the --image."
        )
    raise SetupError(
        "The browser environment needs Chromium. Run: sudo apt install chromium-headless-shell "
        "(or install it in an --image, or set ENVSERVER_BROWSER_PATH)."
    )


@dataclass
class Chromium:
    sandbox: Sandbox
    browser: Browser
    line: Line
    ports: "itertools.count[int]" = field(default_factory=lambda: itertools.count(FIRST_PORT))

    @property
    def is_alive(self) -> bool:
        return self.line.hung_up is None and self.browser.is_connected()


@contextlib.asynccontextmanager
async def running(
    program: str, sandbox: Sandbox, playwright: Playwright, relay: Relay
) -> AsyncIterator[Chromium]:
    """Raises SetupError. The browser ends with its sandbox."""
    process = await sandbox.spawn(["sh", "-c", WITH_PIPE, "sh", program, *FLAGS])
    async with relay.line_to(process) as line:
        try:
            browser = await line.answer_to(
                playwright.chromium.connect_over_cdp(line.address, timeout=0)
            )
        except (Error, SetupError):
            # Playwright's own message would give away the line's address.
            said = (await process.wait(timeout_s=1)).text[-500:]
            raise SetupError(f"{program} did not start. {said}") from None
        yield Chromium(sandbox, browser, line)
