"""`ChrootBackend`: a root and a user id for each sandbox, for root in an ordinary container."""

from envserver.sandbox.backends.chroot.backend import ChrootBackend

__all__ = ["ChrootBackend"]
