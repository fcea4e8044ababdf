"""Finds those of a bucket's settings that obstore does not take from `AWS_*` variables itself."""

import configparser
import contextlib
import os
import re

AMAZON = "https://s3.amazonaws.com"
_SENT_IN_HEADERS = ("AWS_ACCESS_KEY_ID", "AWS_SESSION_TOKEN", "AWS_REGION", "AWS_DEFAULT_REGION")
_KEYS = ("aws_access_key_id", "aws_secret_access_key", "aws_session_token")


def settings_of(bucket: str) -> dict[str, str]:
    """As `S3Store` takes them. Raises ValueError for those on which obstore would panic."""
    for name in _SENT_IN_HEADERS:
        if not re.fullmatch(r"[!-~]*", os.environ.get(name, "")):
            raise ValueError(f"{name} holds a space, a line break or a character outside ASCII.")
    # Not every service deletes in bulk, and objects are deleted one at a time anyway.
    settings = {"disable_bulk_delete": "true", **_keys_of_profile()}
    region = os.environ.get("AWS_REGION") or os.environ.get("AWS_DEFAULT_REGION")
    if endpoint := os.environ.get("AWS_ENDPOINT_URL_S3") or os.environ.get("AWS_ENDPOINT_URL"):
        settings["endpoint"] = endpoint if "://" in endpoint else f"https://{endpoint}"
        if not _is_url(settings["endpoint"]):
            raise ValueError("AWS_ENDPOINT_URL must be a URL, such as https://HOST:PORT.")
    elif not region and "AWS_ENDPOINT" not in os.environ:
        region = _region_at_amazon(bucket)
    return settings | {"region": region or "us-east-1"}


def has_keys() -> bool:
    """Without any, obstore asks for those of the machine's role."""
    return bool(os.environ.get("AWS_ACCESS_KEY_ID") or _keys_of_profile())


def _is_url(text: str) -> bool:
    found = re.fullmatch(r"https?://(\[[\w:]+\]|[\w.-]+)(:(\d+))?(/[!-~]*)?", text, re.ASCII)
    return found is not None and int(found[3] or 0) < 2**16


def _keys_of_profile() -> dict[str, str]:
    if os.environ.get("AWS_ACCESS_KEY_ID"):
        return {}
    file = os.environ.get("AWS_SHARED_CREDENTIALS_FILE") or "~/.aws/credentials"
    profiles = configparser.RawConfigParser(strict=False)
    with contextlib.suppress(configparser.Error, UnicodeError, KeyError):
        profiles.read(os.path.expanduser(file), encoding="utf-8")
        profile = profiles[os.environ.get("AWS_PROFILE") or "default"]
        return {name: profile[name] for name in _KEYS if name in profile}
    return {}


def _region_at_amazon(bucket: str) -> str | None:
    """Amazon names it in any answer, and obstore follows no redirect to it."""
    import httpx

    with contextlib.suppress(httpx.HTTPError):  # the first real request says what is wrong
        return httpx.head(f"{AMAZON}/{bucket}").headers.get("x-amz-bucket-region") or None
    return None
