"""What the playground and the viewer share: their look, their escaping and their headers.

`Templates` renders a page.
"""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import jinja2

from envserver_protocol.text import encodable

# Markup that slipped past the escaping could run and load nothing. A Space is shown in a frame.
HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src 'self' data:; base-uri 'none'; "
    "frame-ancestors 'self' https://huggingface.co",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-cache",
}


class Templates:
    def __init__(self, package: str, **filters: Callable[..., Any]) -> None:
        self._jinja = jinja2.Environment(
            loader=jinja2.ChoiceLoader(
                [jinja2.PackageLoader(each) for each in (package, __name__)]
            ),
            autoescape=True,
            undefined=jinja2.StrictUndefined,
            trim_blocks=True,
            lstrip_blocks=True,
        )
        self._jinja.filters |= filters

    def render(self, name: str, /, **values: object) -> str:
        return encodable(self._jinja.get_template(name).render(values))


def static_files(package: Path) -> dict[str, Path]:
    folders = (Path(__file__).parent, package)
    return {file.name: file for folder in folders for file in (folder / "static").iterdir()}
