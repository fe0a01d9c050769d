"""`build-mlfw`. The portrait stands in for every photo."""

import json
import shutil
import tracemalloc
from collections import Counter

import numpy as np
import pytest
from bench_helpers import lfw_style, pair_rows, tiny_embed, write_list
from hypothesis import given
from hypothesis import strategies as st
from skimage.transform import estimate_transform, warp

from maskgen import MaskSettings, build_mlfw, evaluate_pairs
from maskgen.benchmark import build
from maskgen.benchmark.pairs import Pair, format_pairs, read_pairs
from maskgen.benchmark.pairs.pair import PackedPairs
from maskgen.benchmark.protocol import Plan
from maskgen.benchmark.settings import BuildSettings, EvalSettings
from maskgen.errors import MaskgenError
from maskgen.faces.align import ARCFACE_POINTS
from maskgen.images import read_image, write_image
from maskgen.jobs.manifest import read_manifest

TEMPLATES = [f"t{n}" for n in range(31)]
FEW = BuildSettings(mask=MaskSettings(templates=3, look="paper"))
FIVE = np.array([(99.8, 115.0), (152.0, 114.4), (125.7, 143.6), (97.2, 163.9), (156.2, 163.9)])


def plan(pairs, protocol="paper", seed=0):
    made = Plan(PackedPairs(pairs), TEMPLATES, protocol, np.random.default_rng(seed))
    images = {image.name: image for image in map(made.image, range(2 * len(made)))}
    return made, [images[name] for pair in made for name in pair[:2]]


def plain_pairs(each):
    return [Pair("a.jpg", "b.jpg", s, f) for f in range(10) for s in [True, False] * each]


def contents(folder):
    return {p.relative_to(folder): p.read_bytes() for p in folder.rglob("*") if p.is_file()}


@pytest.fixture(scope="module")
def photos(tmp_path_factory, portrait):
    folder = tmp_path_factory.mktemp("photos")
    for index, name in enumerate(sorted({name for row in pair_rows() for name in row[:2]})):
        write_image(folder / name[:8] / name, lfw_style(portrait, index // 4) // 8 * 7 + index % 4)
    write_list(folder / "pairs.txt", pair_rows())
    return folder


@pytest.fixture(scope="module")
def built(tmp_path_factory, photos):
    return build_mlfw(photos, tmp_path_factory.mktemp("built"), settings=FEW, jobs=1).folder


def test_each_fold_has_the_papers_split():
    pairs, images = plan(plain_pairs(300))
    assert set(Counter((p.fold, p.scenario) for p in pairs).values()) == {150}
    kinds = Counter(
        (pair.same, (a.template, b.template).count(None), a.template == b.template, pair.scenario)
        for pair, a, b in zip(pairs, images[::2], images[1::2], strict=True)
    )
    assert kinds == {
        (True, 1, False, "same-person/one-mask"): 1500,
        (False, 1, False, "different-people/one-mask"): 1500,
        (True, 0, False, "same-person/different-masks"): 1500,
        (False, 0, True, "different-people/same-mask"): 1500,
    }
    assert {image.template for image in images} == {None, *TEMPLATES}
    assert plan(plain_pairs(300)) == (pairs, images) != plan(plain_pairs(300), seed=1)


@given(st.integers(1, 25))
def test_other_sizes_keep_the_proportions(each):
    pairs, _ = plan(plain_pairs(each))
    assert set(Counter(pair.scenario for pair in pairs).values()) == {5 * each}
    assert set(Counter((p.fold, p.scenario) for p in pairs).values()) <= {each // 2, -(-each // 2)}


def test_the_controls_mask_the_same_faces_freely_or_none():
    (_, paper), (pairs, free), (_, clean) = (
        plan(plain_pairs(300), protocol) for protocol in ("paper", "random", "clean")
    )
    assert [not image.template for image in free] == [not image.template for image in paper]
    counts = Counter(pair.scenario for pair in pairs)
    assert 25 < counts["same-person/same-mask"] < 75  # 1,500 / 31
    assert 25 < counts["different-people/same-mask"] < 75
    assert {image.template for image in clean} == {None}


def test_photos_with_one_file_name_get_different_names():
    names = ["Ann/1.jpg", "Bo/1.jpg", "Ann_1.png", "ann/1.jpg"]
    _, images = plan([Pair(*names[:2], False, 0), Pair(*names[2:], False, 0)])
    expected = ["Ann_1_0000.jpg", "Bo_1_0000.jpg", "Ann_1_0001.jpg", "ann_1_0002.jpg"]
    assert [image.name for image in images] == expected


def test_calfws_list_gives_the_published_names(data):
    pairs, _ = plan(read_pairs(data / "calfw/pairs_CALFW.txt"))
    assert format_pairs(pairs) == (data / "mlfw/pairs.txt").read_bytes()


def test_the_images_are_masked_as_recorded_and_aligned_by_the_stored_points(photos, built):
    names = [name for pair in read_pairs(built / "pairs.txt") for name in pair[:2]]
    for size in ("origin", "aligned"):
        assert sorted(path.name for path in (built / size).iterdir()) == sorted(names)
    lines = [line.split("\t") for line in (built / "landmarks.tsv").read_text().splitlines()]
    points = {name: np.array(numbers, float).reshape(5, 2) for name, *numbers in lines}
    rows, by_photo = list(read_manifest(built)), {}
    assert Counter(row["status"] for row in rows) == {"masked": 60, "unmasked": 20}
    for row in rows:
        name, full = row["output"].removeprefix("origin/"), read_image(built / row["output"])
        change = np.abs(full.astype(int) - read_image(photos / row["source"]))
        assert (change[140:165, 110:145].mean() > 15) == (row["status"] == "masked")
        assert change[:100].mean() < 2
        assert (by_photo.setdefault(row["source"], points[name]) == points[name]).all()
        matrix = estimate_transform("similarity", points[name], ARCFACE_POINTS)
        expected = warp(full, matrix.inverse, output_shape=(112, 112), preserve_range=True)
        assert np.abs(read_image(built / "aligned" / name) - expected).mean() < 3


def test_both_sizes_are_scored_with_their_scenarios(built):
    crops, full = (evaluate_pairs(path, tiny_embed) for path in (built, built / "origin"))
    assert (crops.alignment, full.alignment) == ({"aligned": 80}, {"landmarks": 80})
    assert crops.scores == pytest.approx(full.scores, abs=0.02)
    assert [figures["pairs"] for figures in full.scenarios.values()] == [10] * 4


def test_a_build_is_the_same_with_workers_and_after_an_interruption(
    tmp_path, photos, built, monkeypatch
):
    monkeypatch.setattr("maskgen.jobs.runner.SHARD_RESULTS", 10)
    build_mlfw(photos, tmp_path / "two", settings=FEW, jobs=2)
    assert contents(tmp_path / "two") == contents(built)

    searches, find = [], build.find_face
    monkeypatch.setattr(build, "find_face", lambda *given: searches.append(1) or find(*given))

    def interrupt(stage, done, total, note):
        if done >= 20:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        build_mlfw(photos, tmp_path / "one", settings=FEW, jobs=1, progress=interrupt)
    with pytest.raises(MaskgenError, match="unfinished"):
        evaluate_pairs(tmp_path / "one", tiny_embed)
    for _ in range(2):
        build_mlfw(photos, tmp_path / "one", settings=FEW, jobs=1)
        assert len(searches) == 40  # once for each photo, over all the runs
        assert contents(tmp_path / "one") == contents(built)


def test_an_unreadable_photo_stops_the_build_until_it_is_mended(tmp_path, photos, built, cli):
    copy = shutil.copytree(photos, tmp_path / "photos")
    command = ("build-mlfw", copy, "-o", copy / "out", "--templates", 3, "--jobs", 1)
    broken = copy / "Person_c/Person_c_0002.jpg"
    good = broken.read_bytes()
    broken.write_bytes(good[:500])
    result = cli(*command)
    assert result.exit_code == 1 and "Person_c_0002.jpg" in result.output
    assert not (copy / "out/pairs.txt").exists()
    broken.write_bytes(good)
    assert "60 of the 80 images are masked" in cli(*command).output
    assert contents(copy / "out") == contents(built)
    assert "protocol was paper" in cli(*command, "--protocol", "clean").output
    broken.write_bytes(good[:500])
    (copy / "out/aligned/Person_a_0001_0000.jpg").unlink()
    assert cli(*command).exit_code == 1
    assert contents(copy / "out") == contents(built)


def test_an_unpacked_calfw_download_needs_no_options_and_loses_no_pair(tmp_path, portrait, cli):
    root = tmp_path / "calfw"
    inner, blank = root / "images&landmarks/images&landmarks", np.full((250, 250, 3), 90, np.uint8)
    bystander = lfw_style(portrait, 70)
    stand_ins = {"Ann": lfw_style(portrait), "Bo": blank, "Cy": blank, "Di": bystander}
    for person, pixels in stand_ins.items():
        write_image(inner / f"images/{person}_0001.jpg", pixels)
        write_image(root / f"aligned images/{person}_0001.jpg", blank[:224, :224])
    (inner / "CA_landmarks").mkdir()
    for person, five in (("Ann", FIVE), ("Bo", FIVE), ("Di", FIVE - (30, 0))):
        np.savetxt(inner / f"CA_landmarks/{person}_0001_5loc_attri.txt", five, "%f")
    tags = zip(["Ann", "Ann", "Bo", "Bo", "Ann", "Cy", "Bo", "Di"], "11220000", strict=True)
    (root / "pairs_CALFW.txt").write_text("".join(f"{p}_0001.jpg {tag}\n" for p, tag in tags))

    result = cli("build-mlfw", root, "-o", tmp_path / "out", "--templates", 2)
    assert "2 faces were not found, and were placed by the data set's own" in result.output
    rows = {row["output"][7:9]: row for row in read_manifest(tmp_path / "out")}
    found = {person: row["faces"][0]["found_by"] for person, row in rows.items()}
    assert found == {"An": "builtin", "Bo": "five-points", "Cy": "centre", "Di": "five-points"}
    assert rows["Bo"]["five_points"] == FIVE.tolist()
    assert (tmp_path / "out/pairs.txt").read_text().splitlines()[:2] == [
        "Ann_0001_0000.jpg\tAnn_0001_0001.jpg\t1",
        "Ann_0001_0002.jpg\tCy_0001_0000.jpg\t0",
    ]
    assert (
        json.loads((tmp_path / "out/run.json").read_text())["settings"]["mask"]["look"] == "paper"
    )
    with pytest.raises(MaskgenError, match=r"do not lie on a face.*Di_0001"):
        evaluate_pairs(root, tiny_embed)
    (inner / "CA_landmarks/Di_0001_5loc_attri.txt").unlink()
    assert evaluate_pairs(root, tiny_embed).alignment == {"landmarks": 2, "centre": 1, "found": 1}
    built = evaluate_pairs(tmp_path / "out", tiny_embed, settings=EvalSettings(aligned=True))
    assert built.cut_at_centre == ["Cy_0001_0000.jpg"]


def test_the_same_mask_has_the_same_random_colour(tmp_path, photos):
    settings = BuildSettings(mask=MaskSettings(templates=2, color="random"))
    pairs = write_list(tmp_path / "list.txt", [row for row in pair_rows() if not row[2]][:4])
    result = build_mlfw(photos, tmp_path / "out", pairs, settings, jobs=1)
    colours = {
        row["output"][7:]: row["faces"][0].get("color") for row in read_manifest(result.folder)
    }
    alike = [pair for pair in result.pairs if pair.scenario.endswith("same-mask")]
    assert len({colours[pair.first] for pair in alike}) == 2
    assert all(colours[pair.first] == colours[pair.second] for pair in alike)


def test_a_build_that_cannot_be_done_writes_nothing(tmp_path, photos, cli):
    pairs = write_list(tmp_path / "list.txt", [*pair_rows(), ("Gone.jpg", "Lost.jpg", 0)])
    result = cli("build-mlfw", photos, "--pairs", pairs, "-o", tmp_path / "out")
    assert result.exit_code == 1 and "Gone.jpg, Lost.jpg" in result.output
    assert cli("build-mlfw", photos, "-o", tmp_path / "out", "--templates", 1).exit_code == 2
    assert cli("build-mlfw", photos, "-o", photos).exit_code == 1
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("row", ["{0}\t{1}\t{2}", "{0} {2}\n{1} {2}", "{0},{1},{2},{3}"])
def test_memory_does_not_grow_with_the_pairs(tmp_path, photos, monkeypatch, row):
    """Nothing is drawn, so that thousands of pairs are quick. Every row and list is written."""

    def rows(job, task, out):
        yield
        about = {"source": "", "status": "unmasked", "faces": [], "five_points": FIVE.tolist()}
        return [about | {"output": f"origin/{image.name}"} for image in task.appearances]

    def peak(count):
        lines = (row.format(*pair, n) for n, pair in enumerate(pair_rows() * (count // 40)))
        pairs = tmp_path / f"{count}.txt"
        pairs.write_text("a,b,same,number\n" * ("," in row) + "\n".join(lines))
        tracemalloc.start()
        try:
            assert len(build_mlfw(photos, tmp_path / str(count), pairs, FEW, jobs=1).pairs) == count
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    monkeypatch.setattr(build._Job, "_rows", rows)
    monkeypatch.setattr("maskgen.benchmark.pairs.read._LINES_AHEAD", 100)
    small = peak(1000)
    assert (peak(4000) - small) / 3000 < 150  # a `Pair` with its two names takes 240 bytes
