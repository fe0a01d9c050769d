"""`maskgen apply` beside MaskTheFace. `speed.py` runs these."""

import re
import shlex
import statistics
import sys
from pathlib import Path

import numpy as np
from peer import MASKGEN, Bench, clock, copy_photos, row, time_peer, timed

import maskgen
from maskgen.images import write_image
from maskgen.jobs.manifest import read_manifest


def apply(bench: Bench, source: Path, *options: object, cores: int = 2) -> float:
    return timed([*MASKGEN, "apply", source, "-o", bench.new(), "--jobs", cores, *options], cores)


def faces(run: Path) -> int:
    return sum(len(entry["faces"]) for entry in read_manifest(run))


def compare(name: str, ours: float, theirs: float, note: str = "") -> None:
    row(name, f"{ours:.2f} s", f"{theirs:.2f} s", f"{theirs / ours:.1f}×", note)


def lfw(bench: Bench) -> None:
    """The peer runs between two of our runs, whose mean evens out any drift in speed."""
    folder, log = copy_photos(bench.photos, bench.new()), bench.new()
    before = apply(bench, folder)
    reuse = "--landmarks", bench.last
    reused = apply(bench, folder, *reuse)
    theirs = time_peer(f"{bench.peer} --verbose > {shlex.quote(str(log))}", folder)
    found = sum(map(int, re.findall(r"Faces found: *(\d+)", log.read_text())))
    for name, first, options in ("defaults", before, ()), ("`--landmarks`", reused, reuse):
        second = apply(bench, folder, *options)
        compare(f"LFW, {name}", (first + second) / 2, theirs, f"{first:.2f} and {second:.2f} s")
    compare("one core", apply(bench, folder, cores=1), theirs)
    compare("`--look paper`", apply(bench, folder, "--look", "paper"), theirs)
    seconds = apply(bench, folder, "--faces", "all")
    compare("`--faces all`", seconds, theirs, f"{faces(bench.last):,} faces to its {found:,}")
    compare("`mask_dataset`", clock(maskgen.mask_dataset, folder, bench.new()), theirs)


def crops(bench: Bench) -> None:
    folder = bench.new()
    for photo in bench.photos:
        write_image(folder / photo.name, bench.crop(photo))
    theirs = time_peer(bench.peer, folder)
    written = len(list(Path(f"{folder}_masked").iterdir()))
    for options in ([], ["--aligned"]):
        seconds = apply(bench, folder, *options)
        note = f"{faces(bench.last):,} masked; the peer wrote {written:,} files"
        compare(f"112×112 crops {' '.join(options)}", seconds, theirs, note)


def singles(bench: Bench) -> None:
    for name, pixels in bench.pictures.items():
        write_image(path := bench.new() / "photo.jpg", pixels)
        options = ["--faces", "all"] if name == "group" else []
        times = [
            (apply(bench, path, *options), time_peer(bench.peer, path.parent))
            for _ in range(7 if name == "LFW" else 3)
        ]
        compare(f"One picture: {name}", *np.median(times, axis=0))
    commands = [*MASKGEN, "--help"], [sys.executable, "-c", "import click"]
    ours, floor = (statistics.median(timed(command) for _ in range(15)) for command in commands)
    row("`maskgen --help`", f"{ours * 1e3:.0f} ms", f"{ours / floor:.2f}× importing click")
