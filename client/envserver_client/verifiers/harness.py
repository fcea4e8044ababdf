"""The loop between the model and the episode. It runs in verifiers' own process.

verifiers' own loop starts a Python for each rollout, and ends at the first plain message.
"""

import ssl
from typing import Any

import httpx
import openai
import verifiers.v1 as vf

from envserver_client.errors import EpisodeLostError
from envserver_client.verifiers.episode import Episode
from envserver_client.verifiers.faults import is_the_models_fault, was_aborted
from envserver_client.verifiers.taskset import episode_of
from envserver_protocol.text import encodable


class EnvserverHarness(vf.Harness[vf.HarnessConfig]):
    APPENDS_SYSTEM_PROMPT = True
    EXECUTES_CODE = False
    NEEDS_CONTAINER = False

    async def launch(
        self,
        ctx: vf.ModelContext,
        trace: vf.Trace,
        runtime: vf.Runtime,
        endpoint: str,
        secret: str,
        mcp_urls: dict[str, str],
        data: vf.TaskData,
    ) -> vf.ProgramResult:
        episode = episode_of(trace)
        assert episode is not None
        if data.system_prompt:
            episode.messages.insert(0, {"role": "system", "content": data.system_prompt})
        # The endpoint is on loopback. Loading certificates would hold up every other rollout.
        http = httpx.AsyncClient(verify=ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT), trust_env=False)
        client = openai.AsyncOpenAI(
            base_url=endpoint, api_key=secret, http_client=http, timeout=None
        )
        async with client:
            try:
                await _converse(episode, client, ctx.model, trace)
            except openai.APIStatusError as error:
                if not is_the_models_fault(error.status_code, trace):
                    raise
        return vf.ProgramResult(exit_code=0, stdout="", stderr="")

    async def cleanup(self, trace: vf.Trace, runtime: vf.Runtime) -> None:
        """verifiers calls it however the rollout ends."""
        if episode := episode_of(trace):
            episode.close()
        # Half a surrogate pair would keep the trace, and so its reward, from the trainer.
        for node in trace.nodes:
            for call in getattr(node.message, "tool_calls", None) or ():
                call.name, call.arguments = encodable(call.name), encodable(call.arguments)


async def _converse(episode: Episode, client: Any, model: str, trace: vf.Trace) -> None:
    messages = episode.messages
    while episode.is_running:
        completion = await client.chat.completions.create(
            model=model, messages=messages, tools=episode.tools or openai.omit
        )
        if was_aborted(completion.choices[0].finish_reason, trace):
            raise EpisodeLostError("The engine broke off the model's reply.")
        reply = completion.choices[0].message
        messages.append(reply.model_dump(exclude_none=True))
        for call in reply.tool_calls or ():
            name, arguments = encodable(call.function.name), call.function.arguments
            text = await episode.call(name, arguments)
            messages.append(
                {"role": "tool", "tool_call_id": call.id, "name": name, "content": text}
            )
        if not reply.tool_calls:
            if not episode.takes_text:
                return
            following = await episode.say(reply.content or "")
            if episode.is_running:
                messages.append({"role": "user", "content": following})
