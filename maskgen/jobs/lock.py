"""File locks. The system frees one when its process ends, however that happens."""

import errno
import os
import sys
from pathlib import Path
from typing import BinaryIO
from weakref import WeakSet

_NOT_SUPPORTED = (errno.ENOSYS, errno.ENOTSUP, errno.ENOLCK)

if sys.platform == "win32":
    import msvcrt

    def _lock(file: BinaryIO, shared: bool) -> None:
        file.seek(1 + os.getpid() * shared)  # a byte of this process's own, or else all of them
        msvcrt.locking(file.fileno(), msvcrt.LK_NBLCK, 1 if shared else 2**31 - 2)

else:
    import fcntl

    _held: WeakSet[BinaryIO] = WeakSet()
    # A forked data loader would keep the lock after its parent was killed.
    os.register_at_fork(after_in_child=lambda: [file.close() for file in _held])

    def _lock(file: BinaryIO, shared: bool) -> None:
        fcntl.flock(file, (fcntl.LOCK_SH if shared else fcntl.LOCK_EX) | fcntl.LOCK_NB)
        _held.add(file)


def try_lock(path: Path, shared: bool = False) -> BinaryIO | None:
    """Return the file, locked until it is closed, or None if another holder is in the way."""
    while True:
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            file = path.open("a+b", buffering=0)
        except FileNotFoundError:  # the last holder has just removed the folder
            continue
        try:
            _lock(file, shared)
            if os.path.samestat(os.fstat(file.fileno()), path.stat()):
                return file
        except FileNotFoundError:  # or the file
            pass
        except OSError as error:
            if error.errno in _NOT_SUPPORTED:
                return file
            file.close()
            return None
        file.close()


def remove_lock(path: Path, file: BinaryIO) -> None:
    """Delete a lock that is held exclusively, and let go of it."""
    with file:
        if sys.platform == "win32":  # it deletes no file that anyone has open
            file.close()
        path.unlink()
