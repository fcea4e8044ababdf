"""One MiniWoB++ page. It computes its own reward, so nothing else may run in it."""

import base64
import functools
import hashlib
import importlib.resources
import importlib.util
import mimetypes
import re
from pathlib import Path

from starlette.requests import Request
from starlette.responses import HTMLResponse, Response

from envserver import Score
from envserver_browser.site import Site, route

EPISODE = (importlib.resources.files(__package__) / "episode.js").read_text()
HIDDEN = "#reward-display, #click-canvas, #sync-task-cover { display: none !important; }"
ENDED = "<title>The task has ended</title><p>The task has ended. Call `submit`.</p>"
_INLINE_SCRIPT = re.compile(r"<script(?![^>]*\bsrc=)[^>]*>(.*?)</script>", re.DOTALL)


@functools.cache
def html_folder() -> Path | None:
    """Found without importing the package, which would load Selenium."""
    package = importlib.util.find_spec("miniwob")
    return Path(package.origin).parent / "html" if package and package.origin else None


class Miniwob(Site):
    origin = "http://miniwob.test"
    # The task takes 160 by 210 pixels, and some of its pickers hang over that.
    viewport = (332, 214)

    def __init__(self, page: str, seed: int) -> None:
        super().__init__()
        self._page = page
        self._seed = seed
        self._reward: float | None = None

    def grade(self, answer: str) -> Score:
        if self._reward is None:
            return Score(0, {}, "The page's task was not finished.", "in_process")
        explanation = f"The page gave {self._reward:g}."
        reward = min(max(self._reward, 0), 1)
        return Score(reward, {"raw_reward": self._reward}, explanation, "in_process")

    @route("GET", "/")
    async def page(self, request: Request) -> Response:
        if self._reward is not None:
            return HTMLResponse(ENDED)
        ours = f'<style>{HIDDEN}</style><script data-seed="{self._seed}">{EPISODE}</script></head>'
        source = _file(f"miniwob/{self._page}.html").read_text("utf-8")
        html = source.replace("</head>", ours, 1)
        return HTMLResponse(html, headers={"Content-Security-Policy": _policy_for(html)})

    @route("POST", "/verdict")
    async def verdict(self, request: Request) -> Response:
        # Only a script can send this type. Only the first counts, so that nothing can be retried.
        if request.headers.get("content-type") == "application/json" and self._reward is None:
            self._reward = float(await request.json())
        return Response(status_code=204)

    @route("GET", "/{path:path}")
    async def asset(self, request: Request) -> Response:
        if (path := request.path_params["path"]) not in _assets():
            return self.missing()
        media_type = mimetypes.guess_type(path)[0]
        return Response(
            _file(path).read_bytes(), 200, {"Cache-Control": "max-age=86400"}, media_type
        )


def _policy_for(html: str) -> str:
    """Some pages put what is typed into their HTML. No script in that may run."""
    digests = (hashlib.sha256(script.encode()).digest() for script in _INLINE_SCRIPT.findall(html))
    inline = [f"'sha256-{base64.b64encode(digest).decode()}'" for digest in digests]
    linked = [f"{Miniwob.origin}/{path}" for path in re.findall(r'<script src="\.\./(.*?)"', html)]
    return f"script-src {' '.join(inline + linked)}; form-action 'none'; base-uri 'none'"


@functools.cache
def _assets() -> set[str]:
    """No page is among them: it would come without the policy."""
    files = (file for top in ("core", "common") for file in _file(top).rglob("*"))
    return {
        file.relative_to(_file("")).as_posix()
        for file in files
        if file.is_file() and file.suffix != ".html"
    }


def _file(path: str) -> Path:
    folder = html_folder()
    assert folder is not None
    return folder / path
