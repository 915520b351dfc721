"""Mounts that only this process and its children see, and that end with them."""

import ctypes
import os
import subprocess
from contextlib import contextmanager

_CLONE_NEWNS = 0x20000
_refusal = "no namespace was entered"


class NoPrivilegeError(Exception):
    def __init__(self, reason):
        super().__init__(f"It needs a mount namespace ({reason}). Run it as root.")


def enter_namespace():
    """Before any thread or child is started, which would stay outside."""
    global _refusal
    if ctypes.CDLL(None, use_errno=True).unshare(_CLONE_NEWNS):
        _refusal = os.strerror(ctypes.get_errno())
        return
    done = subprocess.run(["mount", "--make-rprivate", "/"], capture_output=True, text=True)
    _refusal = (done.stderr.strip() or "mount failed") if done.returncode else ""


def require():
    if _refusal:
        raise NoPrivilegeError(_refusal)


@contextmanager
def _mounted(folder, *arguments):
    require()
    subprocess.run(["mount", *arguments, folder], check=True)
    try:
        yield
    finally:
        subprocess.run(["umount", "--lazy", folder], check=True)


def small_disk(folder):
    return _mounted(folder, "-t", "tmpfs", "-o", "size=32m", "tmpfs")


def read_only(folder):
    """Unlike a file's mode, this binds root too."""
    return _mounted(folder, "--bind", "-o", "ro", folder)
