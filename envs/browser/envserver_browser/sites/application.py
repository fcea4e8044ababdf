"""What the shop and the console share: a log-in, messages, trouble and grading."""

import copy
import random
import re
from abc import abstractmethod
from collections.abc import Collection
from urllib.parse import urlencode

from starlette.requests import Request
from starlette.responses import RedirectResponse, Response
from starlette.types import Receive, Scope, Send

from envserver import Score
from envserver_browser.account import EMAIL, PASSWORD
from envserver_browser.settings import Trouble
from envserver_browser.site import route
from envserver_browser.sites.forms import Form, Record, posted_with
from envserver_browser.sites.goals import Goal, Records
from envserver_browser.sites.pages import TemplatedSite
from envserver_browser.sites.trouble import Troubles

NO_PAGES = ("/static/", "/favicon.ico", "/consent")
IN_FRAMES = ("/document",)


class Application(TemplatedSite):
    private: tuple[str, ...]
    """The starts of the paths that need a log-in."""
    is_signed_in = False

    def __init__(self, seed: str, trouble: Collection[Trouble]) -> None:
        super().__init__()
        self.dice = random.Random(seed)
        self.troubles = Troubles(trouble, seed)
        self._messages: list[str] = []

    @abstractmethod
    def records(self) -> Records:
        """Everything that a visitor can change, under keys that a person would use."""

    def begin(self, goal: Goal) -> None:
        self._goal, self._before = goal, copy.deepcopy(self.records())

    def grade(self, answer: str) -> Score:
        return self._goal.score(self._before, self.records(), answer)

    def redirect(self, path: str, message: str = "") -> Response:
        self._messages += [message] if message else []
        return RedirectResponse(path, 303)

    def show_form(
        self,
        form: Form,
        title: str,
        button: str,
        summary: Record | None = None,
        template: str = "form.html",
        **values: object,
    ) -> Response:
        shown = {"form": form, "title": title, "button": button, "summary": summary or {}}
        return self.render(template, 422 if form.errors else 200, **shown, **values)

    def take_messages(self) -> list[str]:
        messages, self._messages = self._messages, []
        return messages

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        obstacle = await self._obstacle_to(Request(scope, receive))
        await (obstacle or super().__call__)(scope, receive, send)

    async def _obstacle_to(self, request: Request) -> Response | None:
        path = request.url.path
        if path.startswith(NO_PAGES) or path.endswith(IN_FRAMES):
            return None
        here = f"{path}?{request.url.query}".removesuffix("?")
        if await self.troubles.fails_request():
            posted = await posted_with(request) if request.method == "POST" else None
            return self.render("unavailable.html", 503, here=here, posted=posted)
        if not path.startswith(self.private) or path in ("/login", "/logout"):
            return None
        if self.is_signed_in and request.method == "GET" and self.troubles.ends_login():
            self.is_signed_in = False
            self._messages.append("Your session has expired.")
        if self.is_signed_in:
            return None
        if request.method == "POST":
            here = request.headers.get("referer", "/").removeprefix(self.origin)
            self._messages.append("Nothing was saved. Sign in, then do it again.")
        return self.redirect(f"/login?{urlencode({'next': here})}")

    @route("GET", "/login")
    async def login_page(self, request: Request) -> Response:
        return self.render("login.html", error="")

    @route("POST", "/login")
    async def sign_in(self, request: Request) -> Response:
        posted = await posted_with(request)
        if (posted.get("email", "").strip().lower(), posted.get("password")) != (EMAIL, PASSWORD):
            return self.render("login.html", 401, error="The email or the password is wrong.")
        self.is_signed_in = True
        wanted = request.query_params.get("next", "")
        return self.redirect(wanted if re.match(r"/\w", wanted) else "/")

    @route("POST", "/logout")
    async def sign_out(self, request: Request) -> Response:
        self.is_signed_in = False
        return self.redirect("/", "You have signed out.")

    @route("POST", "/consent")
    async def consent(self, request: Request) -> Response:
        self.troubles.has_consent = True
        return Response(status_code=204)
