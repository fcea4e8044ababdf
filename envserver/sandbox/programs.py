"""The static programs that the build compiled."""

from pathlib import Path

GUEST = Path(__file__).parent / "bin" / "guest"
LAUNCHER = Path(__file__).parent / "bin" / "launcher"
