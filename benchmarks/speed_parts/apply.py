"""`maskgen apply` beside MaskTheFace. `speed.py` runs these."""

import random
import re
import shlex
import statistics
import sys
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from peer import MASKGEN, Bench, clock, copy_photos, row, time_peer, timed

import maskgen
from maskgen.images import write_image
from maskgen.jobs.manifest import read_manifest

EVERYONE = "--faces", "all"


def apply(bench: Bench, source: Path, *options: object, cores: int = 2) -> float:
    return timed([*MASKGEN, "apply", source, "-o", bench.new(), "--jobs", cores, *options], cores)


def faces(run: Path) -> int:
    return sum(len(entry["faces"]) for entry in read_manifest(run))


def compare(name: str, ours: float, theirs: float, note: str = "") -> None:
    row(name, f"{ours:.2f} s", f"{theirs:.2f} s", f"{theirs / ours:.1f}×", note)


def warm_up(bench: Bench) -> None:
    """Let both tools compile their modules."""
    apply(bench, copy_photos(bench.photos[:300], bench.new()))
    time_peer(bench.peer, copy_photos(bench.photos[:1], bench.new()))
    timed([*MASKGEN, "cam", bench.photos[0], "-o", bench.new().with_suffix(".png")])  # and torch


def peer_on(bench: Bench, folder: Path) -> tuple[float, str]:
    """Return the peer's time for a flat folder, and its faces. A sample's start-up counts once."""
    photos, log = sorted(folder.iterdir()), bench.new()
    sample = random.Random(0).sample(photos, max(round(len(photos) * bench.peer_share), 1))
    scale, command = len(photos) / len(sample), f"{bench.peer} --verbose > {shlex.quote(str(log))}"
    start_up = time_peer(command, copy_photos([], bench.new()))
    seconds = time_peer(command, copy_photos(sample, bench.new()))
    found = sum(map(int, re.findall(r"Faces found: *(\d+)", log.read_text())))
    note = f"{found * scale:,.0f}" + f", scaled from {len(sample):,} photos" * (scale > 1)
    return start_up + (seconds - start_up) * scale, note


def beside_peer(bench: Bench, folder: Path, jobs: dict[str, Sequence[object]]) -> float:
    """Compare each job. The peer runs between two of our runs, whose mean evens out any drift."""
    before = {name: apply(bench, folder, *options) for name, options in jobs.items()}
    theirs, found = peer_on(bench, folder)
    for name, first in before.items():
        second = apply(bench, folder, *jobs[name])
        note = f"{first:.2f} and {second:.2f} s; {faces(bench.last):,} faces to its {found}"
        compare(name, (first + second) / 2, theirs, note)
    return theirs


def lfw(bench: Bench) -> None:
    folder = copy_photos(bench.photos, bench.new())
    one_core = apply(bench, folder, cores=1)
    jobs = {
        "LFW, with the defaults": [],
        "with `--landmarks`": ["--landmarks", bench.last],
        "with `--faces all`": EVERYONE,
    }
    theirs = beside_peer(bench, folder, jobs)
    compare("on one core", one_core, theirs)
    compare("with `--look paper`", apply(bench, folder, "--look", "paper"), theirs)
    compare("`mask_dataset`", clock(maskgen.mask_dataset, folder, bench.new()), theirs)


def crops(bench: Bench) -> None:
    folder = bench.new()
    for photo in bench.photos:
        write_image(folder / photo.name, bench.crop(photo))
    beside_peer(bench, folder, {"112×112 crops": [], "with `--aligned`": ["--aligned"]})


def fairface(bench: Bench) -> None:
    folder = copy_photos(bench.folders["fairface"].rglob("*.jpg"), bench.new())
    beside_peer(bench, folder, {"FairFace": [], "with `--faces all`": EVERYONE})


def wider(bench: Bench) -> None:
    folder = copy_photos(bench.folders["wider"].rglob("*.jpg"), bench.new())
    beside_peer(bench, folder, {"WIDER FACE, with `--faces all`": EVERYONE})


def singles(bench: Bench) -> None:
    for name, pixels in bench.pictures.items():
        write_image(path := bench.new() / "photo.jpg", pixels)
        options = EVERYONE if name == "group" else ()
        times = [
            (apply(bench, path, *options), time_peer(bench.peer, path.parent))
            for _ in range(7 if name == "LFW" else 3)
        ]
        compare(f"One picture: {name}", *np.median(times, axis=0))
    commands = [*MASKGEN, "--help"], [sys.executable, "-c", "import click"]
    ours, floor = (statistics.median(timed(command) for _ in range(15)) for command in commands)
    row("`maskgen --help`", f"{ours * 1e3:.0f} ms", f"{ours / floor:.2f}× importing click")
