"""The tabs of one episode, which come and go with pop-ups and stay within its site."""

import asyncio
import contextlib

from playwright.async_api import BrowserContext, Error, Page

from envserver import ToolError
from envserver_browser.driving.tab import Tab
from envserver_browser.site import Site

MOST_TABS = 8
POP_UP_S = 5


class Tabs:
    def __init__(self, context: BrowserContext, site: Site, notes: list[str]) -> None:
        self.all: list[Tab] = []
        self.current: Tab
        self._context = context
        self._site = site
        self._notes = notes
        self._arrivals: asyncio.Queue[Page] = asyncio.Queue()
        context.on("page", self._arrivals.put_nowait)

    async def begin_with(self, page: Page) -> None:
        await self._adopt(page)
        await self.go(self._site.start)

    async def open_new(self) -> None:
        if len(self.all) >= MOST_TABS:
            raise ToolError(f"{MOST_TABS} tabs are open, which is the most. Close one first.")
        await self.begin_with(await self._context.new_page())

    async def go(self, url: str) -> None:
        address = self._site.resolve(url, self.current.url)
        with contextlib.suppress(Error):  # `settle` then says what became of it
            await self.current.page.goto(address, wait_until="commit")

    async def switch_to(self, number: int) -> None:
        self.current = self._numbered(number)
        await self.current.page.bring_to_front()

    async def close(self, number: int) -> None:
        tab = self._numbered(number)
        if len(self.all) == 1:
            raise ToolError("That is the only tab, so it stays open. Use `navigate`.")
        await tab.page.close()

    async def back(self) -> None:
        if not await self.current.can_go_back():
            raise ToolError("This is the tab's first page. Use `navigate` or `tabs`.")
        with contextlib.suppress(Error):
            await self.current.page.go_back(wait_until="commit")

    async def settle(self) -> None:
        """Afterwards the current tab is at rest, and shows the site."""
        opener = self.current
        await opener.settle()
        await self._take_in_pop_ups(opener)
        await self._forget_closed()
        if not self._site.owns(self.current.url) and self.current.url != "about:blank":
            await self._come_back()
        elif self.current.unreachable:
            self._notes.append("The page did not load. Use `navigate` or `back`.")

    def _numbered(self, number: int) -> Tab:
        if not 0 <= number <= len(self.all):
            raise ToolError(f"There is no tab {number}. Give a number from 1 to {len(self.all)}.")
        return self.all[number - 1] if number else self.current

    async def _adopt(self, page: Page) -> None:
        self.current = await Tab.of(page)
        self.all.append(self.current)
        width, height = self._site.viewport
        if page.viewport_size != {"width": width, "height": height}:
            await page.set_viewport_size({"width": width, "height": height})

    async def _take_in_pop_ups(self, opener: Tab) -> None:
        expected, opener.windows_opened = min(opener.windows_opened, MOST_TABS), 0
        while expected > 0 or not self._arrivals.empty():
            try:
                page = await asyncio.wait_for(self._arrivals.get(), POP_UP_S)
            except TimeoutError:  # it went to a window that was open already
                return
            if page in (tab.page for tab in self.all):
                continue
            expected -= 1
            with contextlib.suppress(Error):  # it has closed itself
                await self._take_in(page)

    async def _take_in(self, page: Page) -> None:
        if len(self.all) >= MOST_TABS:
            self._notes.append(f"A new tab was refused, since {MOST_TABS} are open. Close one.")
            await page.close()
            return
        await page.wait_for_load_state()
        await self._adopt(page)
        await self.current.settle()

    async def _forget_closed(self) -> None:
        self.all = [tab for tab in self.all if not tab.page.is_closed()]
        if self.current in self.all:
            return
        await (self.switch_to(len(self.all)) if self.all else self.open_new())
        await self.current.settle()

    async def _come_back(self) -> None:
        self._notes.append(self._site.refusal(self.current.url))
        if await self.current.can_go_back():
            await self.back()
            await self.current.settle()
        if not self._site.owns(self.current.url):
            await self.current.page.close()
            await self._forget_closed()
