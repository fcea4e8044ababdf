"""Keeps seats ready, so that an episode need not wait for a browser to start."""

import asyncio
import contextlib
import logging
from collections import deque
from collections.abc import AsyncIterator

from envserver import SetupError, SharedSandbox
from envserver_browser.driving.browsers import Browsers, Seat
from envserver_browser.driving.chromium import find_chromium
from envserver_browser.driving.window import Window
from envserver_browser.settings import Settings
from envserver_browser.site import Site

IDLE_S = 300

logger = logging.getLogger(__name__)


@contextlib.asynccontextmanager
async def open_pool(new_sandbox: SharedSandbox, settings: Settings) -> AsyncIterator["Pool"]:
    """Raises SetupError."""
    async with new_sandbox() as sandbox:
        program = await find_chromium(sandbox, settings.path)
    async with contextlib.aclosing(Pool(program, new_sandbox, settings)) as pool:
        yield pool


class _Booking:
    """Holds a seat in a task of its own, so that no caller's cancellation leaves half a browser."""

    def __init__(self, browsers: Browsers) -> None:
        self._outcome: Seat | Exception = SetupError("The server is stopping.")
        self._is_settled = asyncio.Event()
        self._is_over = asyncio.Event()
        self.holding = asyncio.create_task(self._hold(browsers))

    async def seat(self) -> Seat:
        await self._is_settled.wait()
        if isinstance(self._outcome, Exception):
            raise self._outcome
        return self._outcome

    def end(self) -> None:
        self._is_over.set()

    async def _hold(self, browsers: Browsers) -> None:
        try:
            async with browsers.seat() as self._outcome:
                self._is_settled.set()
                await self._is_over.wait()
        except Exception as error:
            if self._is_settled.is_set():
                logger.exception("A browser could not be closed.")
            self._outcome = error
        finally:
            self._is_settled.set()


class Pool:
    """Nothing is started before the first episode, and all ends some minutes after the last."""

    def __init__(self, program: str, new_sandbox: SharedSandbox, settings: Settings) -> None:
        self.settings = settings
        self._browsers = Browsers(program, new_sandbox, settings.episodes)
        self._spares: deque[_Booking] = deque()
        self._bookings: set[_Booking] = set()
        self._cooling: asyncio.TimerHandle | None = None

    def warm_up(self) -> None:
        while len(self._spares) < self.settings.warm:
            self._spares.append(self._book())
        if self._cooling is not None:
            self._cooling.cancel()
        self._cooling = asyncio.get_running_loop().call_later(IDLE_S, self._drop_spares)

    @contextlib.asynccontextmanager
    async def window_on(self, site: Site) -> AsyncIterator[Window]:
        """Raises SetupError."""
        booking, window = await self._open(site)
        try:
            yield window
        finally:
            booking.end()
            await asyncio.shield(booking.holding)

    async def aclose(self) -> None:
        self._drop_spares()
        for booking in self._bookings:
            booking.end()
        await asyncio.gather(*(booking.holding for booking in self._bookings))
        await self._browsers.close()

    async def _open(self, site: Site) -> tuple[_Booking, Window]:
        try:
            return await self._open_next(site)
        except Exception as error:
            # Whatever ended one spare while it waited may have ended them all.
            logger.warning("A browser was not ready, and another is tried. %s", error)
            self._drop_spares()
        try:
            return await self._open_next(site)
        except Exception as error:  # the model has done nothing yet, so it is not to blame
            raise SetupError(f"No browser could be started. {error}") from error

    async def _open_next(self, site: Site) -> tuple[_Booking, Window]:
        booking = self._spares.popleft() if self._spares else self._book()
        try:
            window = Window(await booking.seat(), site)
            await window.open()
        except BaseException:
            booking.end()
            raise
        self.warm_up()
        return booking, window

    def _book(self) -> _Booking:
        booking = _Booking(self._browsers)
        self._bookings.add(booking)
        booking.holding.add_done_callback(lambda _: self._bookings.discard(booking))
        return booking

    def _drop_spares(self) -> None:
        if self._cooling is not None:
            self._cooling.cancel()
        while self._spares:
            self._spares.pop().end()
