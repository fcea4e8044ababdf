"""Where a model is. Unlike an `Endpoint`, this loads no HTTP library."""

from dataclasses import dataclass, field

URL_PATTERN = r"^https?://([^/]*@)?(\[[^/]+\]|[^/:?]+)(:\d{1,5})?([/?].*)?$"


@dataclass(frozen=True)
class ModelAddress:
    url: str = field(repr=False)
    """Its password and its query may be keys."""
    model: str
    key: str | None = field(default=None, repr=False)
