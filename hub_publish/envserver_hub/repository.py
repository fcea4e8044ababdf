"""One repository on the Hub, through `huggingface_hub`. Its methods raise PushError."""

import contextlib
import re
import warnings
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import ClassVar

from huggingface_hub import (
    CommitOperation,
    CommitOperationAdd,
    CommitOperationDelete,
    HfApi,
    get_token,
)
from huggingface_hub.errors import HfHubHTTPError, RepositoryNotFoundError

from envserver_hub.errors import PushError

LOG_IN = "Run `hf auth login`, or set HF_TOKEN, with a token that may write."


class HubRepository:
    kind: ClassVar[str]
    """As the Hub's routes name it."""
    noun: ClassVar[str]
    mark: ClassVar[str]
    """A file that shows that envserver made it."""
    reveals: ClassVar[str]
    sdk: ClassVar[str | None] = None

    def __init__(self, name: str, token: str | None) -> None:
        """`name` with no owner is the user's own."""
        self.token = (token or get_token() or "").strip()
        if not self.token:
            raise PushError(f"There is no token for the Hub. {LOG_IN}")
        if not re.fullmatch(r"([\w-]+/)?\w[\w.-]*", name, re.ASCII):
            raise PushError(f"{name!r} cannot name a {self.noun}. Write OWNER/NAME.")
        self._api = HfApi(token=self.token)
        self.name = name
        with self._explaining("Logging in"):
            user = self._api.whoami()["name"]
        self.name = name if "/" in name else f"{user}/{name}"
        self.url = f"{self._api.endpoint}/{self.kind}s/{self.name}"

    def visibility(self) -> str:
        """Only `private` keeps strangers out. It raises the library's errors."""
        is_private = self._api.repo_info(self.name, repo_type=self.kind).private
        return "private" if is_private else "public"

    def require_safe_to_replace(self, *, may_be_public: bool) -> None:
        with self._explaining("Looking it up"):
            try:
                visibility = self.visibility()
            except RepositoryNotFoundError:
                return
            files = set(self._api.list_repo_files(self.name, repo_type=self.kind))
        if visibility != "private" and not may_be_public:
            harm = f"publish {self.reveals}" if visibility == "public" else "open it to anyone"
            raise PushError(
                f"{self.name} is {visibility}, so this would {harm}. Give --public, or make it "
                "private in its settings."
            )
        if self.mark not in files and (others := files - {".gitattributes", "README.md"}):
            raise PushError(
                f"{self.name} was not made by envserver, and this would delete its files, such as "
                f"{min(others)}. Choose another name, or delete that {self.noun} first."
            )

    def create(self) -> None:
        """Privately, so that a push that fails has published nothing."""
        with self._explaining("Creating it"):
            self._api.create_repo(
                self.name, repo_type=self.kind, space_sdk=self.sdk, private=True, exist_ok=True
            )

    def make_public(self) -> None:
        with self._explaining("Making it public"):
            self._api.update_repo_settings(self.name, repo_type=self.kind, private=False)

    def upload(self, folder: Path, paths: Iterable[Path]) -> str:
        """In one commit, so that it is never built from half of the files. Gives the commit."""
        files = {f.relative_to(folder).as_posix(): f for f in paths if f.is_file()}
        with self._explaining("The upload"), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "It seems that you are about to commit a data file")
            present = self._api.list_repo_files(self.name, repo_type=self.kind)
            gone = set(present) - files.keys() - {".gitattributes"}
            changes: list[CommitOperation] = [
                *(CommitOperationDelete(path, is_folder=False) for path in sorted(gone)),
                *(CommitOperationAdd(path, file) for path, file in sorted(files.items())),
            ]
            commit = self._api.create_commit(
                self.name, changes, commit_message="Publish with envserver", repo_type=self.kind
            )
        return commit.oid

    @contextlib.contextmanager
    def _explaining(self, work: str) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # the library wraps what it meets in several kinds
            cause: BaseException | None = error
            while cause is not None and not isinstance(cause, HfHubHTTPError):
                cause = cause.__cause__
            reason = (
                self._reason(cause)
                if cause
                else f"{error.__cause__ or error}".rstrip(".") + ". Push again."
            )
            message = f"{work} failed for {self.name}: {reason}"
            raise PushError(message.replace(self.token, "****")) from error

    def _reason(self, error: HfHubHTTPError) -> str:
        status, owner = error.response.status_code, self.name.partition("/")[0]
        said = f"the Hub answered {status} ({error.server_message or 'no reason given'})."
        match status:
            case 401:
                return f"{said} It refused the token. {LOG_IN}"
            case 402 if self.sdk:
                return f"{said} Docker Spaces need a paid plan, which {owner} must have."
            case 403:
                return f"{said} The token must have the right to write to {owner}'s {self.noun}s."
            case 429:
                wait_s = error.response.headers.get("Retry-After", "")
                when = f"in {wait_s} s" if wait_s.isdecimal() else "later"
                return f"{said} That is its rate limit. Push again {when}."
        return f"{said} Push again."
