"""Internal. The OpenEnv wire over WebSocket, HTTP and MCP. `docs/wire.md` describes it."""
