"""Write a benchmark for other evaluators."""

from pathlib import Path

from maskgen.benchmark.datasets import Benchmark
from maskgen.benchmark.pairs import in_fold_order
from maskgen.benchmark.pairs.binfile import write_bin
from maskgen.errors import SettingsError
from maskgen.images import Photo, encode
from maskgen.jobs.progress import Progress, silent


def export_bin(benchmark: Benchmark, output: Path, progress: Progress = silent) -> list[str]:
    """Write an insightface `.bin` in fold order. Return the images that show no face.

    A 112×112 JPEG crop is stored byte for byte, so that the file scores as the folder does.
    """
    if output.suffix.lower() != ".bin":
        raise SettingsError(f"cannot export to {output}: end the name in .bin")
    crops, faceless = {}, []
    for name in benchmark.images:
        face = benchmark.locate(name, data := benchmark.read(name))
        photo, crop = face.photo, face.framed()
        ready = crop is photo.pixels and photo.format == "JPEG" and not photo.tagged
        crops[name] = data if ready else encode(Photo(crop, "JPEG"))
        if face.how == "centre" or name in benchmark.guessed:
            faceless.append(name)
        progress("aligning", len(crops), len(benchmark.images), "")
    benchmark.check_found(len(faceless))
    pairs = in_fold_order(benchmark.pairs)
    write_bin(output, [crops[name] for p in pairs for name in p[:2]], [p.same for p in pairs])
    return faceless
