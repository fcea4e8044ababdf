"""One episode's browser: it does an action, waits for the page, and says what is there."""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable

from playwright.async_api import Dialog, Error, Page

from envserver import SandboxBrokenError, SetupError, ToolError
from envserver_browser.driving.browsers import Seat
from envserver_browser.driving.dialogs import Question
from envserver_browser.driving.elements import Elements
from envserver_browser.driving.hands import Hands
from envserver_browser.driving.tabs import Tabs
from envserver_browser.driving.tree import Outline
from envserver_browser.site import Site
from envserver_browser.view import View

Action = Callable[[], Awaitable[object]]
# In CPU time, so that a busy host stops no script.
SCRIPT_S = 3
MOST_STOPS = 3
CHECK_EVERY_S = 0.5
STEP_S = 180
MOST_NOTES = 5
# Playwright waits this long for a frame that never loads, and a busy host may need more.
TRIES_TO_READ_S = (5, 10, 20, 60)


class Window:
    def __init__(self, seat: Seat, site: Site) -> None:
        self.site = site
        self._question: Question | None = None
        self._seat = seat
        self._notes: list[str] = []
        self._elements = Elements()
        self._is_asked = asyncio.Event()
        self._has_crashed = asyncio.Event()
        self._tabs = Tabs(seat.context, site, self._notes)
        seat.context.on("dialog", self._on_dialog)
        seat.context.on("page", self._watch)
        self._watch(seat.page)

    @property
    def hands(self) -> Hands:
        return Hands(self.tabs.current, self._elements)

    @property
    def tabs(self) -> Tabs:
        """Raises ToolError while a dialog is open, as `hands` does."""
        if self.question:
            raise self.question.in_the_way()
        return self._tabs

    @property
    def recipient(self) -> Question | Hands:
        """Of clicks and keys."""
        return self.question or self.hands

    @property
    def question(self) -> Question | None:
        """The dialog that is open."""
        return self._question if self._question and self._question.is_open else None

    async def open(self) -> None:
        self._seat.proxy.site = self.site
        await self._guarded(lambda: self._tabs.begin_with(self._seat.page))
        await self._guarded(self._tabs.settle)

    async def after(self, action: Action | None, *, screenshot: bool) -> View:
        """Raises ToolError for a mistake, and SandboxBrokenError if the browser is lost."""
        views: list[View] = []

        async def act_and_read() -> None:
            if action is not None:
                await self._attempt(action)
            if not self.question:
                views.append(await self._settle_and_read(screenshot))

        await self._guarded(act_and_read)
        if question := self.question:
            if screenshot:
                self._notes.append("There is no screenshot while a dialog is open.")
            views.append(self._view("Dialog", question.lines()))
        view = views[-1]
        view.notes = list(dict.fromkeys(self._notes))[:MOST_NOTES]
        self._notes.clear()
        return view

    async def _attempt(self, action: Action) -> None:
        tab, documents = self._tabs.current, self._tabs.current.documents
        try:
            await action()
        except Error as error:
            # An action can take away the very page that was to confirm it.
            await tab.settle()
            if tab.documents == documents and not await tab.has_closed():
                raise ToolError("The page changed during that. Call `look`.") from error

    async def _settle_and_read(self, screenshot: bool) -> View:
        for patience_s in TRIES_TO_READ_S:
            tab = self._tabs.current
            try:
                await self._tabs.settle()
                return await self._read(screenshot, patience_s)
            except Error:  # the page went while it was being read
                await tab.has_closed()
        self._notes.append("The page keeps changing, and could not be read. Call `look`.")
        return self._view("", [])

    async def _read(self, screenshot: bool, patience_s: float) -> View:
        tab = self._tabs.current
        nodes, title, *images = await asyncio.gather(
            # Not the page's own method, which waits for a body that may never come.
            tab.page.locator(":root").aria_snapshot_json(mode="ai", timeout=1000 * patience_s),
            tab.page.title(),
            *([tab.screenshot()] if screenshot else []),
        )
        lines = Outline(lambda node: self._elements.ref_of(tab, node)).lines(nodes)
        view = self._view(title, lines)
        view.images = images
        return view

    def _view(self, title: str, lines: list[str]) -> View:
        tabs, tab = self._tabs.all, self._tabs.current
        shown = (tab, tab.documents, self.question)
        place = tabs.index(tab) + 1 if tab in tabs else len(tabs)
        return View(title, tab.url, lines, shown, place, [each.url for each in tabs])

    async def _guarded(self, action: Action) -> None:
        """Ends early when a dialog opens, since the page then stands still until it is answered."""
        self._is_asked.clear()
        work = asyncio.ensure_future(action())
        line = self._seat.chromium.line
        signals = (self._is_asked, self._has_crashed, line.ended)
        watchdog = asyncio.create_task(self._stop_endless_scripts())
        tasks = [work, watchdog, *(asyncio.create_task(each.wait()) for each in signals)]
        try:
            done, _ = await asyncio.wait(tasks, timeout=STEP_S, return_when="FIRST_COMPLETED")
        finally:
            for task in tasks:
                task.cancel()
        failure = work.exception() if work in done else None
        if line.hung_up == "driver":  # unlike the browser's death, no page can bring that about
            raise SetupError("Playwright's driver was ended from outside.")
        if not self._seat.chromium.is_alive:
            raise SandboxBrokenError("The browser died.")
        if self._has_crashed.is_set():
            raise SandboxBrokenError("The browser's tab crashed.")
        if failure is not None:
            raise failure
        if not done or done == {watchdog}:
            raise SandboxBrokenError("The page stopped responding.")

    async def _stop_endless_scripts(self) -> None:
        """Returns when stopping them does not help."""
        stops, start_s = 0, None
        while stops <= MOST_STOPS:
            await asyncio.sleep(CHECK_EVERY_S)
            if not self._tabs.all:
                continue
            with contextlib.suppress(Error):  # the tab has closed
                now_s = await self._tabs.current.cpu_s()
                start_s = now_s if start_s is None else min(start_s, now_s)
                if now_s - start_s > SCRIPT_S:
                    self._notes.append("A script of the page ran too long, and was stopped.")
                    await self._tabs.current.stop_script()
                    stops, start_s = stops + 1, None

    def _watch(self, page: Page) -> None:
        page.on("crash", lambda _: self._has_crashed.set())

    async def _on_dialog(self, dialog: Dialog) -> None:
        if dialog.type in ("confirm", "prompt") and not self.question:
            self._question = Question(dialog, self._elements)
            self._is_asked.set()
            return
        if dialog.type == "alert" and len(self._notes) < 100:
            self._notes.append(f'The page said: "{" ".join(dialog.message.split())[:300]}"')
        with contextlib.suppress(Error):
            await (dialog.dismiss() if dialog.type in ("confirm", "prompt") else dialog.accept())
