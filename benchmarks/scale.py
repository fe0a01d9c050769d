"""Time and memory as the input grows, resuming, and a Dask cluster. It needs 10 GB of disk.

python benchmarks/scale.py DATA
"""

import itertools
import shutil
import subprocess
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import psutil
from peer import MASKGEN, parser, row

from maskgen import find_face, read_image
from maskgen.containers.recordio import frame, make_header
from maskgen.faces.align import align
from maskgen.images import Photo, encode
from maskgen.jobs.runner import SHARD_RESULTS


def peak_megabytes(pid: int) -> float:
    status = Path(f"/proc/{pid}/status").read_text()
    return int(status.split("VmHWM:")[1].split()[0]) / 1024


def watch(*words: object, until: tuple[Path, int] | None = None) -> tuple[float, float, float]:
    """Run `apply`. Return its time, and the peak memory of the parent and of the largest worker.

    `until` kills it when that output folder has that many finished shards.
    """
    start, peaks = time.perf_counter(), {}
    command = [*MASKGEN, "apply", *map(str, words)]
    process = psutil.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    while True:
        with suppress(psutil.TimeoutExpired):
            if process.wait(0.25):
                raise SystemExit(f"{command} failed")
            break
        with suppress(OSError, IndexError, psutil.Error):
            peaks |= {p.pid: peak_megabytes(p.pid) for p in (process, *process.children())}
        if until and next((until[0] / ".maskgen").glob(f"{until[1]}-*"), None):
            process.kill()
            break
    return time.perf_counter() - start, peaks.pop(process.pid), max(peaks.values(), default=0)


def report(name: str, count: int, seconds: float, parent: float, worker: float) -> None:
    row(
        name,
        f"{seconds:.1f} s",
        f"{count / seconds:,.0f}/s",
        f"{parent:.0f} MB",
        f"{worker:.0f} MB",
    )


def write_records(path: Path, crops: list[bytes], count: int) -> Path:
    with path.open("wb") as records, path.with_suffix(".idx").open("w") as index:
        for key, crop in zip(range(count), itertools.cycle(crops)):
            index.write(f"{key}\t{records.tell()}\n")
            records.write(frame(make_header(key // 50, key) + crop))
    return path


def folders(photos: list[Path], scratch: Path) -> None:
    for count in (1000, 100_000):
        source, out = scratch / "photos", scratch / "masked"
        for number, photo in zip(range(count), itertools.cycle(photos)):
            (source / str(number // 100)).mkdir(parents=True, exist_ok=True)
            (source / str(number // 100) / f"{number}.jpg").symlink_to(photo)
        report(f"{count:,} photos of 250×250", count, *watch(source, "-o", out, "--jobs", 2))
        shutil.rmtree(source)
        shutil.rmtree(out)


def records(crops: list[bytes], scratch: Path) -> None:
    """The large run is killed with 1% to go, so its whole time is the sum of two runs."""
    count = 500_000
    source, out = write_records(scratch / "large.rec", crops, count), scratch / "large"
    command = source, "-o", out, "--aligned", "--jobs", 2
    first = watch(*command, until=(out, int(0.99 * count / SHARD_RESULTS)))
    second = watch(*command)
    whole = first[0] + second[0]
    report("500,000 records, killed and resumed", count, whole, *map(max, first[1:], second[1:]))
    row("resuming with 1% to go", f"{second[0]:.1f} s", f"{second[0] / whole:.1%} of the whole")


def cluster(crops: list[bytes], scratch: Path) -> None:
    from distributed import LocalCluster

    source = write_records(scratch / "small.rec", crops, 50_000)
    local = watch(source, "-o", scratch / "local", "--aligned", "--jobs", 2)
    report("50,000 records", 50_000, *local)
    with LocalCluster(
        2, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0"
    ) as dask:
        options = "--aligned", "--scheduler", dask.scheduler_address
        seconds = watch(source, "-o", scratch / "dask", *options)[0]
    row("the same on two Dask workers", f"{seconds:.1f} s", f"{local[0] / seconds:.0%} of local")


def main() -> None:
    parts = ("folders", "cluster", "records")
    arguments = parser(__doc__, peer=False)
    arguments.add_argument("--only", nargs="+", choices=parts, default=parts)
    args = arguments.parse_args()
    photos = sorted((args.data / "lfw/images").glob("*/*.jpg"))
    found = ((image, find_face(image)) for image in map(read_image, photos[::8]))
    crops = [encode(Photo(align(image, face.five_points), "JPEG")) for image, face in found if face]
    with tempfile.TemporaryDirectory() as scratch:
        if "folders" in args.only:
            folders(photos, Path(scratch))
        if "cluster" in args.only:
            cluster(crops, Path(scratch))
        if "records" in args.only:
            records(crops, Path(scratch))


if __name__ == "__main__":
    main()
