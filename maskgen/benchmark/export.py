"""Write a benchmark for other evaluators."""

from pathlib import Path

from maskgen.benchmark.datasets.open import Benchmark, Placed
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
    crops, placed = [], dict[str, Placed]()
    for _, data, face in benchmark.distinct_faces(placed):
        photo, crop = face.photo, face.framed()
        ready = crop is photo.pixels and photo.format == "JPEG" and not photo.tagged
        crops.append(data if ready else encode(Photo(crop, "JPEG")))
        progress("aligning", len(placed), len(benchmark.images), "")
    progress("aligning", len(placed), len(benchmark.images), "")
    faceless, pairs = benchmark.faceless(placed), in_fold_order(benchmark.pairs)
    images = [crops[placed[name].row] for pair in pairs for name in pair[:2]]
    write_bin(output, images, [pair.same for pair in pairs])
    return faceless
