"""A masked folder beside its clean copy."""

import pytest
from bench_helpers import PEOPLE, lfw_style, pair_rows, write_list

from maskgen import ApplySettings, MaskgenError, MaskSettings, mask_dataset
from maskgen.benchmark.datasets.open import open_benchmark
from maskgen.benchmark.evaluate import open_baseline
from maskgen.benchmark.settings import EvalSettings
from maskgen.images import write_image


def nested(name):
    return f"{name[:-9]}/{name}"


@pytest.fixture
def folders(tmp_path, portrait):
    for name in (f"{person}_000{number}.jpg" for person in PEOPLE for number in (1, 2)):
        write_image(tmp_path / "clean" / nested(name), lfw_style(portrait))
    mask_dataset(tmp_path / "clean", tmp_path / "masked", ApplySettings(MaskSettings(1)))
    return tmp_path


def test_a_list_gets_the_copy_that_it_names_or_an_error(folders):
    rows = [(f"clean/{nested(a)}", f"masked/{nested(b)}", same) for a, b, same in pair_rows()]
    pairs = write_list(folders / "cross.txt", rows)
    images = open_benchmark(folders, pairs).images
    assert images == {name: folders / name for row in rows for name in row[:2]}
    (folders / rows[0][1]).unlink()
    with pytest.raises(MaskgenError, match="lacks 1 of"):
        open_benchmark(folders, pairs)


def test_a_baseline_is_aligned_as_its_masked_copy_is(folders):
    pairs = write_list(folders / "list.txt", pair_rows())
    masked = open_benchmark(folders / "masked", pairs)
    clean = open_baseline(folders / "clean", masked, pairs, EvalSettings())
    assert len(masked.points) == 40
    assert all((clean.points[name] == five).all() for name, five in masked.points.items())
