"""An output folder: whose it is, what is done in it, and how it is finished.

While a run is unfinished, each shard that is done has a part file in `.maskgen/`. Finishing joins
the parts into the manifest and removes that folder.
"""

import json
import os
import shutil
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import cv2

from maskgen import __version__
from maskgen.errors import MaskgenError
from maskgen.files import TEMPORARY_PREFIX, atomic, write_bytes
from maskgen.images import is_image_name
from maskgen.jobs.manifest import MANIFEST, Row, dump_row

RUN_FILE = "run.json"
FORMAT = 1

_STATE = ".maskgen"
_LITTER = (_STATE, ".DS_Store", "Thumbs.db", "desktop.ini", "lost+found")
_PROBLEMS_SHOWN = 5


@dataclass
class Part:
    """What a job made of one shard."""

    rows: list[Row] = field(default_factory=list)
    counts: Counter[str] = field(default_factory=Counter)
    """Anything to add up over the run. Statuses are counted without being asked for."""
    files: list[str] = field(default_factory=list)
    """The files written. If one is gone, the shard is done again."""
    blob: bytearray = field(default_factory=bytearray)
    layout: list[Any] = field(default_factory=list)
    """For container formats: the bytes that go into them, and a description in JSON values."""


@dataclass(frozen=True)
class StoredPart:
    layout: list[Any]
    rows: bytes
    blob: bytes


@dataclass
class Tally:
    """What a run's rows add up to."""

    counts: Counter[str] = field(default_factory=Counter)
    problems: list[str] = field(default_factory=list)
    """The first few unreadable inputs, with their reasons."""

    def add(self, counts: Mapping[str, int], found: list[str]) -> None:
        self.counts.update(counts)
        self.problems += found[: _PROBLEMS_SHOWN - len(self.problems)]


def problems(rows: list[Row]) -> list[str]:
    """Name each unreadable input once, with its reason."""
    unreadable = (row for row in rows if row["status"] == "unreadable")
    return list(dict.fromkeys(f"{row['source']}: {row['reason']}" for row in unreadable))


def check_apart(out: Path, inputs: Iterable[Path]) -> None:
    """Refuse an output folder that is or holds an input."""
    real = out.resolve()
    for path in inputs:
        if path.resolve().is_relative_to(real):
            raise MaskgenError(
                f"the output folder {out} is or holds the input {path.name}, which would be "
                "overwritten: choose another output folder"
            )


def _read_run(folder: Path) -> dict[str, Any] | None:
    try:
        run = json.loads((folder / RUN_FILE).read_bytes())
        return run if "maskgen" in run["versions"] and "format" in run else None
    except (OSError, ValueError, KeyError, TypeError, RecursionError):
        return None


def is_run_folder(folder: Path) -> bool:
    """Tell whether maskgen wrote this folder."""
    return _read_run(folder) is not None


class RunFolder:
    """An output folder that is new, empty, or from a run with the same settings. It pickles."""

    def __init__(
        self,
        path: str | Path,
        command: str,
        settings: dict[str, Any],
        seed: int,
        any_version: bool = False,
    ) -> None:
        """Check the folder. Nothing is written before `start`.

        `any_version` lets this version go on with a run that another one began.
        """
        self.path = Path(path).resolve()
        self.state = self.path / _STATE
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
        names = (p.name for p in self.path.glob("*") if not p.name.startswith(TEMPORARY_PREFIX))
        own = next((name for name in names if name not in _LITTER), None)
        earlier = _read_run(self.path)  # read second: a job array's other tasks may be starting
        if earlier is None and own:
            raise MaskgenError(
                f"{path} holds files that maskgen did not write, such as {own}: "
                "choose a new or empty output folder"
            )
        if earlier and any_version:
            earlier["versions"] = run["versions"]
        if earlier and (change := next(_changes(earlier, json.loads(self._run)), None)):
            raise MaskgenError(
                f"{path} holds a run with other settings ({change}): "
                "choose another output folder, or repeat those settings"
            )

    @property
    def manifest(self) -> Path:
        return self.path / MANIFEST

    @property
    def is_finished(self) -> bool:
        return self.manifest.exists() and not self.state.exists()

    def shares_setting(self, other: Path, name: str) -> bool:
        """Tell whether another folder's run had these versions, and this value of a setting."""
        ours, theirs = json.loads(self._run), _read_run(other) or {}
        settings = theirs.get("settings")
        same = isinstance(settings, dict) and settings.get(name) == ours["settings"][name]
        return same and theirs["versions"] == ours["versions"]

    def start(self) -> None:
        """Claim the folder."""
        write_bytes(self.path / RUN_FILE, self._run.encode(), self._make_state())

    def _make_state(self) -> Path:
        try:
            self.state.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise MaskgenError(f"cannot write {self.path}: {error.strerror}") from error
        return self.state

    def write(self, name: str, data: bytes) -> None:
        """Write a whole file at a relative path. A kill leaves no trace outside `.maskgen/`."""
        write_bytes(self.path / name, data, self.state)

    def save_part(self, name: str, part: Part) -> None:
        rows = b"".join(map(dump_row, part.rows))
        header = {
            "counts": part.counts + Counter(row["status"] for row in part.rows),
            "problems": problems(part.rows),
            "files": part.files,
            "rows": len(rows),
        }
        data = dump_row(header) + dump_row({"layout": part.layout}) + rows + part.blob
        write_bytes(self.state / name, data)

    def has_part(self, name: str) -> bool:
        """Tell whether a shard is done, and its files are still there."""
        try:
            files = self._header(name)["files"]
        except (OSError, ValueError):
            return False
        return all(os.path.exists(f"{self.path}/{file}") for file in files)  # noqa: PTH110

    def _header(self, name: str) -> dict[str, Any]:
        with (self.state / name).open("rb") as file:
            return json.loads(file.readline())

    def parts(self, names: Iterable[str]) -> Iterator[StoredPart]:
        for name in names:
            with (self.state / name).open("rb") as file:
                header, layout = json.loads(file.readline()), json.loads(file.readline())["layout"]
                yield StoredPart(layout, file.read(header["rows"]), file.read())

    def tally(self, names: Iterable[str]) -> Tally:
        tally = Tally()
        for header in map(self._header, names):
            tally.add(header["counts"], header["problems"])
        return tally

    def claim_finishing(self, shard: tuple[int, int]) -> bool:
        """Return True to only one share of a job array, and to that one again if it is rerun."""
        marker, share = self.state / "finishing", f"{shard[0] % shard[1]}/{shard[1]}"
        with suppress(OSError), marker.open("x") as file:
            file.write(share)
        try:
            return marker.read_text() == share
        except OSError:
            return False

    def write_manifest(self, rows: Iterable[bytes]) -> None:
        with atomic(self.manifest, self.state) as temporary, temporary.open("wb") as file:
            file.writelines(rows)

    def finish(self) -> None:
        """Remove the parts, once the manifest and all else is written."""
        # Freeing a large file waits for the disk, so several are removed at once.
        with ThreadPoolExecutor(16) as pool:
            for part in self.state.glob("*-*"):
                pool.submit(part.unlink)
        shutil.rmtree(self.state, ignore_errors=True)


def _changes(earlier: Any, now: Any, name: str = "") -> Iterator[str]:
    if isinstance(earlier, dict) and isinstance(now, dict):
        for key in now | earlier:
            yield from _changes(earlier.get(key), now.get(key), key)
    elif earlier != now:
        yield f"{name} was {str(earlier)[:80]}, and is now {str(now)[:80]}"
