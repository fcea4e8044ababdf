"""Pulls an image from a registry, with the credentials of `docker login` if there are any."""

import contextlib
import re
from collections.abc import Iterator

import httpx

from envserver.sandbox.errors import ImageError
from envserver.sandbox.images import oci
from envserver.sandbox.images.image import Description
from envserver.sandbox.images.staging import Staging

DOCKER_HUB, DOCKER_HUBS_API = "docker.io", "registry-1.docker.io"
_REFERENCE = re.compile(
    r"((?P<host>(localhost|[\w-]+(\.[\w-]+)+)(:\d+)?|[\w-]+:\d+)/)?"
    r"(?P<name>[a-z0-9]+([._/-]+[a-z0-9]+)*)(:(?P<tag>\w[\w.-]*))?(@(?P<digest>sha256:[0-9a-f]{64}))?"
)
_LOOPBACK = re.compile(r"(localhost|127(\.\d+){3})(:\d+)?")
_MANIFESTS = (
    "application/vnd.oci.image.index.v1+json",
    "application/vnd.oci.image.manifest.v1+json",
    "application/vnd.docker.distribution.manifest.list.v2+json",
    "application/vnd.docker.distribution.manifest.v2+json",
)


def pull(reference: str, staging: Staging) -> Description:
    parts = _REFERENCE.fullmatch(reference)
    if parts is None:
        raise ImageError(f"{reference!r} is neither a file nor the name of an image in a registry.")
    host, name = parts["host"] or DOCKER_HUB, parts["name"]
    if host == DOCKER_HUB and "/" not in name:
        name = f"library/{name}"
    try:
        with contextlib.closing(_Repository(host, name)) as repository:
            top = repository.manifest(parts["digest"] or parts["tag"] or "latest")
            manifest = oci.read_document(oci.Manifest, top, parts["digest"])
            return oci.read_image(manifest, repository.manifest, repository.blob, staging)
    except (httpx.HTTPError, httpx.InvalidURL) as error:
        raise ImageError(f"Could not pull {reference} from {host}: {error}.") from error


class _Repository:
    def __init__(self, host: str, name: str) -> None:
        self._host, self._name = host, name
        self._is_local = _LOOPBACK.fullmatch(host) is not None
        scheme = "http" if self._is_local else "https"
        # On a redirect to another host, httpx drops the credentials.
        self._client = httpx.Client(
            base_url=f"{scheme}://{DOCKER_HUBS_API if host == DOCKER_HUB else host}/v2/{name}",
            headers={"Accept": ", ".join(_MANIFESTS)},
            follow_redirects=True,
            timeout=60,
            trust_env=not self._is_local,
        )
        self._authorization: dict[str, str] = {}

    def manifest(self, reference: str) -> Iterator[bytes]:
        return self._get(f"/manifests/{reference}")

    def blob(self, digest: str) -> Iterator[bytes]:
        return self._get(f"/blobs/{digest}")

    def close(self) -> None:
        self._client.close()

    def _get(self, path: str) -> Iterator[bytes]:
        for may_log_in in (True, False):
            with self._client.stream("GET", path, headers=self._authorization) as response:
                if response.status_code == 401 and may_log_in:
                    self._log_in(response.headers.get("WWW-Authenticate", ""))
                    continue
                self._require_success(response, path.rpartition("/")[2])
                yield from response.iter_bytes()
                return

    def _log_in(self, challenge: str) -> None:
        credentials = _credentials(self._host)
        fields = dict(re.findall(r'(\w+)="([^"]*)"', challenge))
        if not challenge.lower().startswith("bearer"):
            if credentials is not None:
                self._client.auth = credentials
            return
        realm = fields.pop("realm", "")
        if not realm.startswith("https://") and not self._is_local:
            raise ImageError(f"{self._host} asks for a log-in without TLS.")
        fields["scope"] = f"repository:{self._name}:pull"
        response = self._client.get(realm, params=fields, auth=credentials)
        self._require_success(response, "a token")
        try:
            token = response.json().get("token") or response.json()["access_token"]
        except (ValueError, KeyError, AttributeError):
            raise ImageError(f"{self._host} gave no token.") from None
        self._authorization = {"Authorization": f"Bearer {token}"}

    def _require_success(self, response: httpx.Response, subject: str) -> None:
        if response.is_success:
            return
        hints = {
            401: f"Check the name, or run `docker login {self._host}`.",
            404: "Check the name and the tag.",
            429: "Its rate limit was reached. Log in, or try again later.",
        }
        hint = hints.get(401 if response.status_code == 403 else response.status_code, "")
        raise ImageError(
            f"{self._host} answered {response.status_code} for {subject} of {self._name}. {hint}"
        )


def _credentials(host: str) -> tuple[str, str] | None:
    from docker import auth, errors

    with contextlib.suppress(errors.DockerException):
        found = auth.load_config().resolve_authconfig(host) or {}
        settings = {name.lower(): value for name, value in found.items()}
        if "username" in settings and "password" in settings:
            return settings["username"], settings["password"]
    return None
