"""Plays the same actions wrapped and directly."""

import json

from envserver_protocol.requests import CallTool, Reset


async def start(served, task_id="seed-0"):
    manager, loaded = served
    return await manager.open_episode(loaded, Reset(task_id=task_id))


async def call(episode, tool="act", /, **arguments):
    """The text that the model reads."""
    seen = (await episode.step(CallTool(tool_name=tool, arguments=arguments))).observation
    return f"Error: {seen.error.message}" if seen.error else seen.result.text


async def ending(served, actions, task_id="seed-0", tool="act"):
    """Each action is the arguments of the tool, or else its one argument, `action`."""
    episode = await start(served, task_id)
    for action in actions:
        if episode.end is None:
            await call(episode, tool, **action if isinstance(action, dict) else {"action": action})
    await episode.finish()
    return episode.end


async def directly(served, script, given, files=None):
    """What a script prints last, in a sandbox with the same packages and none of our wrapper."""
    manager, loaded = served
    async with manager.services.sandboxes.shared(loaded) as sandbox:
        for path, content in (files or {}).items():
            await sandbox.write_file(path, content)
        ran = await sandbox.run(["python3", "-c", script, json.dumps(given)], timeout_s=300)
    assert ran.exit_code == 0, ran.text
    return json.loads(ran.stdout.splitlines()[-1])
