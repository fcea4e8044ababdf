"""What is not installed gives the install command, not a traceback from deep inside."""

import importlib.metadata
import importlib.util


def has_server() -> bool:
    """By its distribution, since the working directory may have a folder named `envserver`."""
    return any(importlib.metadata.distributions(name="envserver"))


def require(module: str, extra: str) -> None:
    if importlib.util.find_spec(module) is None:
        project = "." if has_server() else "./client"
        raise ModuleNotFoundError(
            f"This needs {module}. In envserver's folder, run: pip install '{project}[{extra}]'",
            name=module,
        )
