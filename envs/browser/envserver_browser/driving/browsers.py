"""Starts browsers as they are needed, and seats episodes in them."""

import asyncio
import contextlib
import importlib.resources
import os
from collections.abc import AsyncIterator
from dataclasses import dataclass, field

from playwright.async_api import BrowserContext, Page, Playwright, async_playwright

from envserver import SharedSandbox
from envserver_browser.driving.chromium import Chromium, running
from envserver_browser.driving.proxy import Proxy
from envserver_browser.driving.relay import Relay
from envserver_browser.site import Site

WATCH = (importlib.resources.files(__package__) / "watch.js").read_text()
# A shared browser is then replaced, since its memory only grows.
SEATS_IN_A_SHARED_LIFE = 500
FAREWELL_S = 10


@dataclass(frozen=True)
class Seat:
    """A browser profile with one empty tab, which reaches only what its proxy serves."""

    chromium: Chromium
    context: BrowserContext
    page: Page
    proxy: Proxy


@dataclass(eq=False)
class _Hall:
    """A browser, and how it is occupied."""

    seats_left_in_life: int
    seated: int = 0
    chromium: Chromium | None = None
    starting: asyncio.Lock = field(default_factory=asyncio.Lock)
    stack: contextlib.AsyncExitStack = field(default_factory=contextlib.AsyncExitStack)

    def has_room(self, seats: int) -> bool:
        is_dead = self.chromium is not None and not self.chromium.is_alive
        return not is_dead and self.seats_left_in_life > 0 and self.seated < seats


class Browsers:
    def __init__(self, program: str, new_sandbox: SharedSandbox, seats_each: int) -> None:
        self._program = program
        self._new_sandbox = new_sandbox
        self._seats_each = seats_each
        self._halls: list[_Hall] = []
        self._driver: tuple[Playwright, Relay] | None = None
        self._drivers = contextlib.AsyncExitStack()
        self._driver_turn = asyncio.Lock()
        # More at once would only make each of them late.
        self._starts = asyncio.Semaphore(os.cpu_count() or 1)

    @contextlib.asynccontextmanager
    async def seat(self) -> AsyncIterator[Seat]:
        hall = self._hall_with_room()
        hall.seated += 1
        hall.seats_left_in_life -= 1
        try:
            async with hall.starting:
                hall.chromium = hall.chromium or await self._start(hall.stack)
            async with self._seat_in(hall.chromium) as seat:
                yield seat
        finally:
            hall.seated -= 1
            if not hall.seated:
                self._halls.remove(hall)
                await hall.stack.aclose()

    async def close(self) -> None:
        """Once every seat has been left."""
        await self._drivers.aclose()

    def _hall_with_room(self) -> _Hall:
        for hall in self._halls:
            if hall.has_room(self._seats_each):
                return hall
        self._halls.append(_Hall(1 if self._seats_each == 1 else SEATS_IN_A_SHARED_LIFE))
        return self._halls[-1]

    async def _start(self, stack: contextlib.AsyncExitStack) -> Chromium:
        playwright, relay = await self._live_driver()
        async with self._starts:
            sandbox = await stack.enter_async_context(self._new_sandbox(self._seats_each))
            browser = running(self._program, sandbox, playwright, relay)
            return await stack.enter_async_context(browser)

    async def _live_driver(self) -> tuple[Playwright, Relay]:
        """Playwright has a process of its own, which can be killed like any other."""
        async with self._driver_turn:
            if self._driver is not None and not await _answers(self._driver[0]):
                self._driver = None
            if self._driver is None:
                relay = await self._drivers.enter_async_context(Relay().listening())
                self._driver = await self._drivers.enter_async_context(async_playwright()), relay
            return self._driver

    @contextlib.asynccontextmanager
    async def _seat_in(self, chromium: Chromium) -> AsyncIterator[Seat]:
        proxy = Proxy(next(chromium.ports))
        async with proxy.listening_in(chromium.sandbox):
            context = await chromium.line.answer_to(_new_context(chromium, proxy))
            try:
                yield Seat(
                    chromium, context, await chromium.line.answer_to(context.new_page()), proxy
                )
            finally:
                if self._seats_each > 1:
                    with contextlib.suppress(Exception):  # the browser or its driver has gone
                        await asyncio.wait_for(context.close(), FAREWELL_S)


async def _new_context(chromium: Chromium, proxy: Proxy) -> BrowserContext:
    context = await chromium.browser.new_context(
        # Without the bypass rule, a page could reach the other seats' proxies.
        proxy={"server": f"http://127.0.0.1:{proxy.port}", "bypass": "<-loopback>"},
        viewport={"width": Site.viewport[0], "height": Site.viewport[1]},
        accept_downloads=False,
        locale="en-US",
        timezone_id="UTC",
    )
    await context.add_init_script(WATCH)
    return context


async def _answers(playwright: Playwright) -> bool:
    try:
        await (await playwright.request.new_context()).dispose()
    except Exception:
        return False
    return True
