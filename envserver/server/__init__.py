"""Internal. The OpenEnv wire over WebSocket, HTTP and MCP. `docs/wire.md` describes it.

`serving` runs a server. A request passes `AccessControl`, and on a public server `Quotas`. The
`EnvironmentRouter` then gives it to one environment's routes, which call that one's `Sessions`.
`RefusalError` is an error as the client sees it.
"""
