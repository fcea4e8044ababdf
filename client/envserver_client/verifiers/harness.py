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
from envserver_client.verifiers.taskset import REWARD, episode_of

# verifiers answers so at one of its limits, and an engine when the context is full.
REFUSED = (400, 413)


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
                await _converse(episode, client, ctx.model)
            except openai.APIStatusError as error:
                # The model's own doing must not be a way to end unscored.
                if error.status_code not in REFUSED or not trace.num_turns:
                    raise
        return vf.ProgramResult(exit_code=0, stdout="", stderr="")

    async def cleanup(self, trace: vf.Trace, runtime: vf.Runtime) -> None:
        """verifiers calls it however the rollout ends."""
        if trace.ok and trace.rewards.get(REWARD) is None:
            # verifiers keeps a trace whose scoring timed out, and prime-rl would count it as 0.
            trace.record_error(EpisodeLostError("verifiers stopped the episode before its grade."))
        if episode := episode_of(trace):
            episode.close()


async def _converse(episode: Episode, client: Any, model: str) -> None:
    messages = episode.messages
    while episode.is_running:
        completion = await client.chat.completions.create(
            model=model, messages=messages, tools=episode.tools or openai.omit
        )
        reply = completion.choices[0].message
        messages.append(reply.model_dump(exclude_none=True))
        for call in reply.tool_calls or ():
            name, arguments = call.function.name, call.function.arguments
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
