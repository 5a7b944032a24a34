"""Makes `multiprocessing` work in the sandbox."""

import ctypes
from importlib import import_module
from mmap import mmap
from typing import Any

from bugforge_env.sandbox.kernel import call_libc


def use_unnamed_semaphores() -> None:
    """Replace named semaphores, which are files in /dev/shm, with unnamed ones in memory that forks share."""
    native = import_module("_multiprocessing")
    named_lock = native.SemLock
    pages: list[mmap] = []

    class UnnamedSemLock:
        SEM_VALUE_MAX = named_lock.SEM_VALUE_MAX

        def __new__(cls, kind: int, value: int, maximum: int, _name: str, _unlink: bool) -> Any:
            pages.append(mmap(-1, 64))
            address = ctypes.addressof(ctypes.c_char.from_buffer(pages[-1]))
            call_libc("sem_init", address, 1, value)
            return named_lock._rebuild(address, kind, maximum, None)

    vars(native)["SemLock"] = UnnamedSemLock
    import_module("multiprocessing").set_start_method("fork")
