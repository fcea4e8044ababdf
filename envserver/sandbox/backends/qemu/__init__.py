"""Internal. Virtual machines under QEMU. Each starts from the saved state of a booted one."""

from envserver.sandbox.backends.qemu.backend import MicrovmBackend, VmBackend

__all__ = ["MicrovmBackend", "VmBackend"]
