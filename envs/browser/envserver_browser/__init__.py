"""The browser environment: web tasks and research in a sandboxed Chromium.

`Browser` is the environment. A `BrowserTask` makes its `Site`, and solves it with a `Pilot`.
"""

from envserver_browser.environment import Browser

__all__ = ["Browser"]
