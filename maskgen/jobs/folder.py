"""An output folder: whose it is, and who is writing to it."""

import errno
import json
import os
import time
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import cv2

from maskgen import __version__
from maskgen.containers.run_file import RUN_FILE, read_run
from maskgen.errors import MaskgenError
from maskgen.files import TEMPORARY_PREFIX, is_image_name, write_bytes
from maskgen.jobs.lock import remove_lock, try_lock
from maskgen.jobs.manifest import MANIFEST

FORMAT = 1

_STATE, _LOCK = ".maskgen", "lock"
_LITTER = (_STATE, ".DS_Store", "Thumbs.db", "desktop.ini", "lost+found")


def check_apart(out: Path, inputs: Iterable[Path]) -> None:
    """Refuse an output folder that is or holds an input."""
    real = out.resolve()
    for path in inputs:
        if path.resolve().is_relative_to(real):
            raise MaskgenError(
                f"the output folder {out} is or holds the input {path.name}, which would be "
                "overwritten: choose another output folder"
            )


class RunFolder:
    """An output folder that is new, empty, or from a run with the same settings. It pickles."""

    def __init__(
        self,
        path: str | Path,
        command: str,
        settings: dict[str, Any],
        seed: int = 0,
        any_version: bool = False,
        overwrite: bool = False,
    ) -> None:
        """`any_version` lets this version go on with a run that another one began.

        `overwrite` lets the run replace files that were edited, or that it did not write.
        """
        self.overwrite = overwrite
        self.path, self._any_version = Path(path).resolve(), any_version
        self.state, self.manifest = self.path / _STATE, self.path / MANIFEST
        run = {
            "format": FORMAT,
            "command": command,
            "seed": seed,
            "settings": settings,
            "versions": {"maskgen": __version__, "opencv": cv2.__version__},
        }
        self._run = json.dumps(run, indent=2, default=lambda number: number.item()) + "\n"
        if not self.path.is_dir() and (self.path.exists() or is_image_name(self.path.name)):
            raise MaskgenError(f"the output is a folder, and {path} names a file")

    @contextmanager
    def lock(self, shared: bool = False, wait: bool = False) -> Iterator[None]:
        """Hold the folder, once it is known to be this run's. Refuse it if another run has it.

        The shares of a job array hold it `shared`. With `wait`, the other run is waited for.
        """
        while True:
            with self.try_lock(shared) as locked:
                if locked:
                    self._check()
                    yield
                    return
            with suppress(FileNotFoundError):
                # A share waits only for another share, which leaves the file empty.
                if not wait and (not shared or (self.state / _LOCK).stat().st_size):
                    raise MaskgenError(
                        f"another run is writing to {self.path}: wait for it to end, or choose "
                        "another output folder"
                    )
            time.sleep(0.05)

    @contextmanager
    def try_lock(self, shared: bool = False, mark: bool = True) -> Iterator[bool]:
        """Give whether the folder could be locked. A run that is refused leaves no trace.

        With `mark`, the lock file has a byte in it, by which a share knows a run that is no share.
        """
        path = self.state / _LOCK
        made = [self.state, *(folder for folder in self.state.parents if not folder.exists())]
        tidy = not path.exists()
        try:
            file = try_lock(path, shared)
        except OSError as error:
            if error.errno not in (errno.EACCES, errno.EROFS) or not self.manifest.exists():
                raise MaskgenError(f"cannot write {self.path}: {error.strerror}") from error
            file, read_only = None, True  # it can be checked, and this run cannot change it
        else:
            read_only = False
        if not file:
            yield read_only
            return
        size = file.seek(0, os.SEEK_END)
        try:
            file.truncate(int(mark and not shared))
            yield True
            tidy = True
        finally:
            with suppress(OSError):
                file.truncate(size)
                if shared:
                    file.close()
                if tidy and (last := try_lock(path) if shared else file):
                    remove_lock(path, last)
                    for folder in made:
                        folder.rmdir()
            file.close()

    def _check(self) -> None:
        names = (p.name for p in self.path.glob("*") if not p.name.startswith(TEMPORARY_PREFIX))
        own = next((name for name in names if name not in _LITTER), None)
        earlier = read_run(self.path)  # read second: a job array's other tasks may be starting
        now = json.loads(self._run)
        if earlier is None and own:
            raise MaskgenError(
                f"{self.path} holds files that maskgen did not write, such as {own}: "
                "choose a new or empty output folder"
            )
        if earlier and self._any_version:
            earlier["versions"] = now["versions"]
        if earlier and (change := next(_changes(earlier, now), None)):
            raise MaskgenError(
                f"{self.path} holds a run with other settings ({change}): "
                "choose another output folder, or repeat those settings"
            )

    def shares_setting(self, other: Path, name: str) -> bool:
        """Tell whether another folder's run had these versions, and this value of a setting."""
        ours, theirs = json.loads(self._run), read_run(other) or {}
        settings = theirs.get("settings")
        same = isinstance(settings, dict) and settings.get(name) == ours["settings"][name]
        return same and theirs["versions"] == ours["versions"]

    def start(self) -> None:
        """Bind the folder to these settings. Of shares that differ, the first one wins."""
        path = self.state / "starting"
        while not (file := try_lock(path)):
            time.sleep(0.01)
        try:
            self._check()
            write_bytes(self.path / RUN_FILE, self._run.encode(), self.state)
        finally:
            with suppress(OSError):
                remove_lock(path, file)

    def finish(self) -> None:
        """Remove what only an unfinished run needs."""
        # Freeing a large file waits for the disk, so several are removed at once.
        with ThreadPoolExecutor(16) as pool:
            for path in self.state.glob("*"):
                if path.name != _LOCK:
                    pool.submit(path.unlink)


def _changes(earlier: Any, now: Any, name: str = "") -> Iterator[str]:
    """Describe each difference. A setting that one side lacks is taken to be off."""
    if isinstance(earlier, dict) and isinstance(now, dict):
        for key in now | earlier:
            yield from _changes(earlier.get(key, False), now.get(key, False), key)
    elif earlier != now:
        yield f"{name} was {str(earlier)[:80]}, and is now {str(now)[:80]}"
