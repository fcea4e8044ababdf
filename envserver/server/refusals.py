"""Each way to refuse a message, with its OpenEnv code and its HTTP status."""

import logging
from collections.abc import Sequence
from typing import Any, Self

from fastapi.responses import JSONResponse
from pydantic import ValidationError

from envserver.environment.errors import UnknownTaskError
from envserver.episodes.errors import (
    CapacityError,
    ExpiredError,
    LabelError,
    OutOfTurnError,
    ResumeError,
    StartError,
    StepConflictError,
    StorageError,
    UnavailableError,
    UnknownSessionError,
)
from envserver_protocol.errors import EnvserverError
from envserver_protocol.problems import MOST_PROBLEMS, describe_problems
from envserver_protocol.text import encodable

MAX_MESSAGE_CHARACTERS = 2000
_KNOWN_ERRORS: dict[type[EnvserverError], tuple[str, int]] = {
    UnknownTaskError: ("VALIDATION_ERROR", 400),
    LabelError: ("VALIDATION_ERROR", 400),
    OutOfTurnError: ("EXECUTION_ERROR", 409),
    UnknownSessionError: ("SESSION_ERROR", 404),
    StepConflictError: ("STEP_CONFLICT", 409),
    ResumeError: ("VALIDATION_ERROR", 400),
    ExpiredError: ("EXPIRED", 410),
    UnavailableError: ("UNAVAILABLE", 503),
    StorageError: ("STORAGE_FULL", 507),
    StartError: ("FACTORY_ERROR", 500),
}

logger = logging.getLogger(__name__)


class RefusalError(EnvserverError):
    def __init__(self, code: str, status: int, message: str, /, **details: object) -> None:
        self.code = code
        self.status = status
        self.message = encodable(message[:MAX_MESSAGE_CHARACTERS])
        self.details = details
        super().__init__(self.message)

    @classmethod
    def invalid(cls, problems: Sequence[Any]) -> Self:
        """Takes pydantic's list of errors. Their inputs are left out: they may be huge."""
        errors = [
            {"type": each["type"], "loc": _short(each["loc"]), "msg": each["msg"]}
            for each in problems[:MOST_PROBLEMS]
        ]
        return cls("VALIDATION_ERROR", 422, describe_problems(errors), errors=errors)

    def as_response(self) -> JSONResponse:
        body = {"detail": self.details.get("errors", self.message), **self.as_data()}
        headers = {
            503: {"Retry-After": "1"},
            429: {"Retry-After": "1"},
            401: {"WWW-Authenticate": "Bearer"},
        }.get(self.status)
        return JSONResponse(body, self.status, headers)

    def as_data(self) -> dict[str, object]:
        return {"message": self.message, "code": self.code, **self.details}


def refusal_for(error: Exception) -> RefusalError:
    if isinstance(error, RefusalError):
        return error
    if isinstance(error, ValidationError):
        return RefusalError.invalid(error.errors())
    if isinstance(error, CapacityError):
        counts = {"active_sessions": error.slots, "max_sessions": error.slots}
        return RefusalError("CAPACITY_REACHED", 503, str(error), **counts)
    if isinstance(error, EnvserverError):
        known = (_KNOWN_ERRORS[kind] for kind in type(error).__mro__ if kind in _KNOWN_ERRORS)
        code, status = next(known, ("SERVER_ERROR", 500))
        return RefusalError(code, status, str(error))
    logger.error("A request failed.", exc_info=error)
    message = f"The server failed with {type(error).__name__}. Its log has the traceback."
    return RefusalError("SERVER_ERROR", 500, message)


def _short(location: Sequence[object]) -> list[object]:
    return [part[:100] if isinstance(part, str) else part for part in location]
