"""The controller and `up`, with Ray replaced, so that none is started."""

import asyncio
from unittest.mock import Mock

import pytest

from envserver import fleet
from envserver.episodes.limits import Limits
from envserver.fleet import cluster
from envserver.fleet.settings import Settings
from envserver_protocol.errors import EnvserverError

NODE = {"NodeID": "a", "NodeManagerAddress": "10.0.0.1", "Alive": True, "Resources": {"CPU": 2}}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"cpus": float("inf")}, "cpus"),
        ({"lost_after_s": 0.1}, "lost_after_s"),
        ({"limits": {"nothing": 1}}, "nothing"),
        ({"options": "--tasks tasks.jsonl"}, "a list of words"),
        ({"options": ["--public"]}, "takes no --public"),
        ({"options": ["--token=another"]}, "Leave --token out"),
    ],
)
def test_a_bad_setting_is_refused_before_the_cluster_is_asked(monkeypatch, arguments, message):
    monkeypatch.setattr(cluster, "_joined", Mock(side_effect=AssertionError))
    with pytest.raises(EnvserverError, match=message):
        fleet.up("coding", **arguments)


@pytest.fixture
def controller_module(monkeypatch):
    """Ray never starts its node's servers, so no call to them returns."""
    pytest.importorskip("ray")
    from envserver.fleet import controller

    ray, servers = Mock(), Mock()
    servers.report.remote = servers.stop.remote = lambda *_, **__: asyncio.Event().wait()
    ray.nodes.return_value = [NODE]
    ray.remote().options().remote.return_value = servers
    monkeypatch.setattr(controller, "ray", ray)
    monkeypatch.setattr(controller, "internal_kv", Mock(_internal_kv_exists=lambda _: False))
    monkeypatch.setattr(controller, "POLL_S", 0.01)
    return controller


@pytest.mark.slow
@pytest.mark.parametrize("is_drained_first", [False, True])
async def test_a_node_that_ray_cannot_start_holds_nothing_up(controller_module, is_drained_first):
    settings = Settings.model_construct(
        **dict.fromkeys(("cpus", "memory_mb", "workers")),
        name="a",
        limits=Limits(),
        gateways="head",
        labels={},
        lost_after_s=0.1,
    )
    controller = controller_module.Controller(settings)
    async with asyncio.timeout(10):
        if is_drained_first:
            assert (await controller.status()).nodes[0].state == "waiting"
            await controller.drain("a")
            while (await controller.status()).nodes[0].state != "drained":
                await asyncio.sleep(0.01)
        await controller.stop()
    controller_module.ray.kill.assert_called_once()
