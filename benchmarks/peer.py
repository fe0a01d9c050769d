"""What the benchmark scripts share: timing whole commands, ours and the peer's."""

import argparse
import os
import shlex
import shutil
import subprocess
import sys
import time
from collections.abc import Iterable, Sequence
from pathlib import Path

MASKGEN = [sys.executable, "-m", "maskgen"]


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
