"""`MicrovmBackend` and `VmBackend`: QEMU machines, each started from a booted one's saved state."""

from envserver.sandbox.backends.qemu.backend import MicrovmBackend, VmBackend

__all__ = ["MicrovmBackend", "VmBackend"]
