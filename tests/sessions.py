"""Plays through a session, as a client does, without a server between."""

from envserver_protocol.requests import CallTool, Reset


class SessionPlayer:
    def __init__(self, sessions):
        self.sessions, self.manager, self.loaded = sessions, sessions.manager, sessions.loaded
        with sessions.hold(sessions.create(durable=False)) as self.session:
            pass

    def another(self):
        return type(self)(self.sessions)

    async def reset(self, **arguments):
        self.start = await self.session.reset(Reset(**arguments))
        return self

    async def call(self, tool, **arguments):
        return await self.session.step(CallTool(tool_name=tool, arguments=arguments))

    async def do(self, tool, **arguments):
        observation = (await self.call(tool, **arguments)).observation
        assert observation.error is None, observation.error.message
        self.result, self.text = observation.result, observation.result.text
        return self.text

    async def refusal(self, tool, **arguments):
        reply = await self.call(tool, **arguments)
        assert not reply.done
        return reply.observation.error.message
