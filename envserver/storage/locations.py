"""A location is the address of a store: a folder, or `s3://BUCKET/PREFIX`."""

import os
import re

from envserver_protocol.errors import EnvserverError

S3 = "s3://"


def normalised(location: str | os.PathLike[str], error: type[Exception] = EnvserverError) -> str:
    """One spelling for each, so that they can be compared."""
    text = os.fspath(location)
    if "://" not in text:
        return os.path.realpath(os.path.expanduser(text))
    # It is stored and shown, so it must hold no key.
    if not re.fullmatch(r"s3://[\w.-]+(/[\w./=-]*)?", text, re.ASCII):
        raise error(
            "A lake or a store is a folder, or s3://BUCKET/PREFIX in letters, digits and ._-=/. "
            "Give the endpoint and the keys as AWS_ENDPOINT_URL, AWS_ACCESS_KEY_ID and "
            "AWS_SECRET_ACCESS_KEY."
        )
    return text.rstrip("/")
