"""Warm pools, on the slow backends."""

import asyncio

import pytest

from envserver.sandbox import Disk, Sandbox, SandboxLimits, SandboxSpec, pool
from envserver.sandbox.folders import remove_tree
from tests.sandbox.support import eventually, output


async def test_spares_follow_demand_and_none_is_used_twice(backend, tmp_path, monkeypatch):
    if not backend.starts_slowly:
        pytest.skip("it needs no pool")
    monkeypatch.setattr(pool, "MAX_SPARES", 2)  # on a busy host, more requests make one burst
    spares = pool.Pool(backend, SandboxLimits())

    async def take(name):
        return Sandbox.started(await spares.take(SandboxSpec(), Disk(tmp_path / name)))

    async def use(name):
        async with await take(name) as sandbox:
            return await output(sandbox, f"echo {name} >>used; cat used")

    try:
        assert await use("a") == "a\n"
        assert len(spares) == 0
        assert await asyncio.gather(use("b"), use("c")) == ["b\n", "c\n"]
        await eventually(lambda: len(spares) == 2)

        (dead, _), (spare, _) = spares._spares[SandboxSpec()].ready
        await dead.close()
        async with await take("d") as sandbox:
            assert sandbox.connection is spare
            await output(sandbox, "test ! -e used; echo d >used")
        assert await use("d") == "d\nd\n"

        await eventually(lambda: len(spares) == 2)
        monkeypatch.setattr(pool, "DEMAND_WINDOW_S", 0)
        await spares.shrink()
        assert len(spares) == 0
    finally:
        await spares.close()
        remove_tree(tmp_path)
    assert list(backend.folder.glob("spare*")) == []
