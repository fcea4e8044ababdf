"""Asks a user model for a reply, and decides whose fault it is if none comes."""

import os
import re
from collections.abc import Mapping
from typing import Any

from envserver.answers.reasoning import final_answer
from envserver.environment.base import needs_user_model
from envserver.environment.errors import SetupError
from envserver.environment.loading import LoadedEnvironment
from envserver.llm.address import URL_PATTERN, ModelAddress
from envserver.llm.completions import UNPARSED, read_completion
from envserver.llm.errors import EndpointError, PassingError, RefusedConversationError
from envserver_protocol.errors import EnvserverError
from envserver_protocol.owners import USER_KEY, USER_MODEL, USER_URL

PATIENCE_S = 120
TRIES_FOR_WORDS = 3
USER_FAILED = "The user model cannot be used."
HOW_TO_GIVE_ONE = f"Give --user-url URL and --user-model NAME, or set {USER_URL} and {USER_MODEL}."


def user_model_at(
    url: str | None, model: str | None, key: str | None = None
) -> ModelAddress | None:
    """The key is by default that in our own variable. Raises EnvserverError."""
    if not url and not model:
        return None
    if not url or not model:
        raise EnvserverError(f"A user model needs an address and a name. {HOW_TO_GIVE_ONE}")
    if not re.match(URL_PATTERN, url):
        raise EnvserverError("--user-url takes an address such as http://localhost:8001/v1.")
    return ModelAddress(url, model, os.environ.get(USER_KEY) if key is None else key)


class UserEndpoint:
    def __init__(self, address: ModelAddress) -> None:
        """Raises EndpointError."""
        # Here, since few servers have a user model and httpx is slow to load.
        from envserver.llm.endpoint import Endpoint

        self.model = address.model
        self.endpoint = Endpoint(
            address.url,
            address.key,
            key_variable=USER_KEY,
            extras=[{}],
            timeout_s=PATIENCE_S,
            may_be_restarting=True,
        )

    async def reply_to(self, request: Mapping[str, Any], control: Mapping[str, Any]) -> str | None:
        """None if it refuses the request alone. Raises SetupError if it fails on `control` too."""
        try:
            text = await self._words_for(request, control)
            if text is None and await self._words_for(control, control) is None:
                raise EndpointError("It gives no reply even without what the agent wrote.")
        except (EndpointError, PassingError) as error:
            raise SetupError(f"{USER_FAILED} {error}") from error
        return text

    async def _words_for(
        self, request: Mapping[str, Any], control: Mapping[str, Any]
    ) -> str | None:
        named = {"model": self.model}
        for _ in range(TRIES_FOR_WORDS):
            try:
                response = await self.endpoint.complete({**request, **named}, {**control, **named})
            except RefusedConversationError:
                return None
            completion = read_completion(response, 0)
            if completion.model_call.finish_reason == "content_filter":
                return None
            if completion.model_call.finish_reason == UNPARSED:
                continue  # its text may be a fragment, or reasoning with no tag
            # Its reasoning may give away what the user is to keep back.
            if text := final_answer(completion.text).strip():
                return text
        return None


class UserModels:
    def __init__(self, default: ModelAddress | None, *, is_optional: bool) -> None:
        """It is optional where episodes are only played again, with the replies that they had."""
        self._is_optional = is_optional
        self._default = UserEndpoint(default) if default else None
        self._own: dict[LoadedEnvironment, UserEndpoint] = {}

    def assign(self, loaded: LoadedEnvironment, address: ModelAddress | None) -> None:
        if address is not None:
            self._own[loaded] = UserEndpoint(address)

    def of(self, loaded: LoadedEnvironment) -> UserEndpoint | None:
        return self._own.get(loaded, self._default)

    def require_for(self, loaded: LoadedEnvironment) -> None:
        """Raises SetupError."""
        if (
            self.of(loaded) is None
            and not self._is_optional
            and needs_user_model(loaded.definition)
        ):
            raise SetupError(f"{loaded.name} needs a user model. {HOW_TO_GIVE_ONE}")

    async def close(self) -> None:
        for each in filter(None, (self._default, *self._own.values())):
            await each.endpoint.close()
