"""What the benchmark scripts share: their inputs, and the timing of whole commands."""

import argparse
import os
import shlex
import shutil
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from pathlib import Path

import cv2
import numpy as np

from maskgen.faces.align import align
from maskgen.images import Image, read_image, sample_portrait

MASKGEN = [sys.executable, "-m", "maskgen"]


def five_points(data: Path) -> dict[str, np.ndarray]:
    """Return the independent five points of each LFW photo, by its path within `images/`."""
    lines = (line.split("\t") for line in (data / "lfw/five_points.tsv").read_text().splitlines())
    return {name: np.array(values, float).reshape(5, 2) for name, *values in lines}


class Bench:
    """The inputs of the speed benchmarks, and a place for their outputs."""

    def __init__(
        self,
        data: Path,
        peer: str,
        scratch: Path,
        folders: dict[str, Path] | None = None,
        peer_share: float = 1,
    ) -> None:
        self.folders, self.peer_share = folders or {}, peer_share
        self.data, self.peer, self.scratch, self.last = data, peer, scratch, scratch / "0"
        self.photos = sorted((data / "lfw/images").glob("*/*.jpg"))
        self._five = five_points(data)

    def new(self) -> Path:
        """Return a path that has not been used. `last` remembers it."""
        self.last = self.scratch / str(int(self.last.name) + 1)
        return self.last

    def crop(self, photo: Path) -> Image:
        """Return an LFW photo as a 112×112 crop."""
        return align(read_image(photo), self._five[f"{photo.parent.name}/{photo.name}"])

    @cached_property
    def pictures(self) -> dict[str, Image]:
        """One LFW photo, 24 of them side by side, and the sample portrait enlarged."""
        tiles = [read_image(photo) for photo in self.photos[:: len(self.photos) // 24][:24]]
        return {
            "LFW": tiles[0],
            "group": np.vstack([np.hstack(tiles[start : start + 6]) for start in range(0, 24, 6)]),
            "12 megapixels": cv2.resize(read_image(sample_portrait())[:, 32:416], (3000, 4000)),
        }


def parser(description: str | None, peer: bool = True) -> argparse.ArgumentParser:
    arguments = argparse.ArgumentParser(description=description)
    arguments.add_argument("data", type=lambda text: Path(text).resolve(), help="research data")
    if peer:
        arguments.add_argument(
            "--peer",
            required=True,
            help="MaskTheFace's shell command, with {} for the input, such as "
            "'cd MaskTheFace && python mask_the_face.py --mask_type surgical --path {}'",
        )
    return arguments


def clock(function: Callable[..., object], *arguments: object) -> float:
    """Return the wall time of one call."""
    start = time.perf_counter()
    function(*arguments)
    return time.perf_counter() - start


def timed(command: Sequence[object], cores: int | None = None) -> float:
    """Return the wall time of a command, start-up included, on the first `cores` cores."""
    allowed = sorted(os.sched_getaffinity(0))[:cores]
    os.sync()
    start = time.perf_counter()
    result = subprocess.run(
        list(map(str, command)),
        capture_output=True,
        text=True,
        preexec_fn=lambda: os.sched_setaffinity(0, allowed),
    )
    if result.returncode:
        sys.exit(f"{command} failed:\n{result.stdout[-2000:]}{result.stderr[-2000:]}")
    return time.perf_counter() - start


def time_peer(command: str, path: Path) -> float:
    """Time the peer on a file or folder. It writes beside its input, so give it a copy."""
    return timed(["sh", "-c", command.replace("{}", shlex.quote(str(path)))])


def copy_photos(photos: Iterable[Path], folder: Path) -> Path:
    """Copy photos into one flat folder."""
    folder.mkdir(parents=True)
    for photo in photos:
        shutil.copyfile(photo, folder / photo.name)
    return folder


def row(*cells: object) -> None:
    """Print one line of a Markdown table."""
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)
