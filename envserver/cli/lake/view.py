"""`envserver lake view`"""

import asyncio
from typing import Annotated

from envserver.cli import options
from envserver.cli.lake.opening import open_lake
from envserver.cli.options import DEFAULT_DATA, option
from envserver.cli.output import print_json, say
from envserver.cli.running import run_until_stopped
from envserver.cli.serve import TOKEN_NOTICE


def view(
    host: Annotated[str, option("--host", "Any but loopback needs --token.")] = "127.0.0.1",
    port: options.Port = 8000,
    token: options.Token = None,
    data: options.Data = DEFAULT_DATA,
    lake: options.Lake = None,
    as_json: options.Json = False,
) -> None:
    """Serve the viewer alone, until Ctrl-C. Every `envserver serve` has it too."""
    from envserver.server.serving import listen, serving_viewer, token_if_needed, url_of
    from envserver.server.viewer import PATH

    open_lake(data, lake).close()
    listener = listen(host, port, token)
    made = None if token else token_if_needed(listener)
    url = f"{url_of(listener)}{PATH}/"

    async def serve_for_ever() -> None:
        async with serving_viewer(data.expanduser(), lake, listener, token or made):
            if as_json:
                print_json({"url": url} | ({"token": made} if made else {}))
            else:
                say(f"The viewer is at {url}")
                if made:
                    say(TOKEN_NOTICE.format(made))
            await asyncio.Event().wait()

    run_until_stopped(serve_for_ever(), stopping_is_normal=True)
