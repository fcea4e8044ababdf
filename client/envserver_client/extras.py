"""A missing extra gives the install command, not a traceback from deep inside."""

import importlib.util


def require(module: str, extra: str) -> None:
    if importlib.util.find_spec(module) is None:
        raise ModuleNotFoundError(
            f"This needs {module}. In envserver's folder, run: pip install '.[{extra}]'",
            name=module,
        )
