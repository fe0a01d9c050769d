import errno
import json
import shutil
import zipfile
from unittest import mock

import numpy as np
import pytest
import webdataset
from helpers import encoded
from hypothesis import given
from hypothesis import strategies as st

pytest.importorskip("torch")

from maskgen import ApplySettings, FindSettings, MaskgenError, MaskSettings, mask_dataset
from maskgen.dataset.settings import Execution
from maskgen.faces.align import align, alignment_matrix
from maskgen.images import read_image, write_image
from maskgen.jobs import runner
from maskgen.jobs.manifest import read_manifest
from maskgen.recognition import DataSettings, TrainSettings
from maskgen.recognition.training import cache
from maskgen.recognition.training.samples import Samples, split

ALIGNED = DataSettings("aligned")


@pytest.fixture
def people(tmp_path, portrait, face):
    crop = align(portrait, face.five_points)
    for number in range(10):
        write_image(tmp_path / "in" / f"p{number // 5}" / f"{number}.png", crop // 2 + 5 * number)
    return tmp_path / "in"


def crops_of(images, data=ALIGNED, jobs=1):
    return cache.cached_crops(images, images.parent / "cache", data, jobs)


def names(crops):
    return [crops.people[person] for person in crops.records["person"]]


def apply(people, **settings):
    settings = ApplySettings(MaskSettings(templates=2), FindSettings(aligned=True), **settings)
    mask_dataset(people, people.parent / "out", settings, execution=Execution(1))
    return people.parent / "out"


def test_people_in_groups_are_refused_until_the_user_says_who_they_are(people):
    shutil.copytree(people, people.parent / "copy")
    for person in "p0", "p1":
        (people.parent / "copy" / person).rename(people / "p0" / f"inner-{person}")
    with pytest.raises(MaskgenError, match="--person top"):
        crops_of(people)
    assert crops_of(people, DataSettings("aligned", person="top")).people == ["p0", "p1"]
    assert len(crops_of(people, DataSettings("aligned", person="folder")).people) == 4
    assert len(crops_of(people, DataSettings("aligned", exclude=("*/inner*",))).people) == 2
    assert cache.cached_crops(people, people.parent / "cache", ALIGNED, 1, needs_people=False)


@given(st.lists(st.tuples(st.integers(0, 3), st.integers(0, 30)), min_size=1), st.integers(0, 99))
def test_the_split_is_four_to_one_for_each_person_in_any_order(rows, seed):
    def sides(rows):
        people, photos = np.array(rows).T
        parts = split(people, photos.astype(np.uint64), 0.2, seed)
        assert sorted(np.concatenate(parts)) == list(range(len(rows)))
        return [{rows[index] for index in part} for part in parts]

    train, held_out = sides(rows)
    assert not train & held_out
    assert [train, held_out] == sides(rows[::-1])
    for person in range(4):
        total, held = (sum(p == person for p, _ in side) for side in (set(rows), held_out))
        assert held == round(total / 5)


@pytest.mark.parametrize("framing", ["mtcnn", "hog"])
def test_a_photo_is_aligned_with_its_landmarks(tmp_path, portrait, face, framing):
    write_image(tmp_path / "in" / "a" / "1.png", portrait[:300, 60:400])
    crops = crops_of(tmp_path / "in", DataSettings(framing))
    expected = face.transformed(alignment_matrix(face.five_points))
    assert np.abs(crops.face(0).landmarks - expected.landmarks).mean() < 2
    assert np.abs(crops.pixels(0) - align(portrait, face.five_points).astype(int)).mean() < 20


def test_every_image_is_accounted_for(tmp_path, portrait):
    folder = tmp_path / "in"
    for name in "a/1.png", "a/skip_Ambient.png", "stray.png":
        write_image(folder / name, portrait[:300, 60:400])
    write_image(folder / "a" / "blank.png", np.zeros((90, 90, 3), np.uint8))
    (folder / "a" / "cut.jpg").write_bytes(b"\xff\xd8")
    crops = crops_of(folder, DataSettings("hog", exclude=("*Ambient*",)))
    assert {row["source"]: row["status"] for row in read_manifest(crops.folder)} == {
        "a/1.png": "aligned",
        "a/blank.png": "no_face",
        "a/cut.jpg": "unreadable",
        "a/skip_Ambient.png": "excluded",
        "stray.png": "aligned",
    }
    assert crops.records["person"].tolist() == [0, -1] and crops.counts["no_person"] == 1


def test_the_cache_is_reused_until_an_input_or_a_setting_changes(people, monkeypatch):
    first = crops_of(people)
    with monkeypatch.context() as patch:
        patch.setattr(cache, "frame", None)
        assert crops_of(people).digest == first.digest
    assert crops_of(people, DataSettings("aligned", person=r"(\d)\.png")).people == list(
        "0123456789"
    )
    assert len(first) == 10
    shutil.copy(people / "p1" / "9.png", people / "p0" / "0.png")
    assert np.array_equal(crops_of(people).pixels(0), read_image(people / "p1" / "9.png"))
    with pytest.raises(MaskgenError, match="cache"):
        first.pixels(0)


@pytest.mark.parametrize("pattern", ["*.crops", "*.records", "index.json"])
def test_a_truncated_or_missing_cache_file_is_rebuilt(people, pattern):
    first = crops_of(people)
    (path,) = first.folder.glob(pattern)
    whole = path.read_bytes()
    for damage in lambda: path.write_bytes(whole[:50]), path.unlink:
        damage()
        assert crops_of(people).digest == first.digest and path.read_bytes() == whole


def test_alignment_resumes_and_parallel_work_gives_the_same_cache(people, monkeypatch):
    monkeypatch.setattr(runner, "SHARD_RESULTS", 3)
    expected = crops_of(people, jobs=2).digest
    shutil.rmtree(people.parent / "cache")
    calls, frame = [], cache.frame

    def failing_once(*arguments):
        calls.append(arguments)
        if len(calls) == 7:
            raise KeyboardInterrupt
        return frame(*arguments)

    monkeypatch.setattr(cache, "frame", failing_once)
    with pytest.raises(KeyboardInterrupt):
        crops_of(people)
    assert crops_of(people).digest == expected
    assert len(calls) == 7 + 4


@pytest.mark.parametrize("kind", ["zip", "tar", "gztar"])
def test_archives_give_the_crops_of_their_folder(people, kind):
    def content(crops):
        return {(name, crops.pixels(index).tobytes()) for index, name in enumerate(names(crops))}

    archive = people.parent / shutil.make_archive(people.parent / "set", kind, people)
    assert zipfile.is_zipfile(archive) == (kind == "zip")
    assert content(crops_of(archive)) == content(crops_of(people))


@pytest.mark.parametrize("format", ["folder", "webdataset", "recordio"])
def test_masked_sets_keep_their_people_and_no_photo_lies_on_both_sides(people, format):
    crops = crops_of(apply(people, variants=3, format=format))
    assert crops.records["person"].tolist() == [0] * 15 + [1] * 15
    assert not crops.counts["not_stored"]
    held_out = Samples(crops, TrainSettings()).held_out
    assert len(held_out) == 6 and len(set(held_out // 3)) == 2


def test_stored_landmarks_are_used_unless_stale(people):
    manifest = apply(people) / "manifest.jsonl"
    stored = json.loads(manifest.read_text().splitlines()[0])["faces"][0]["landmarks"]
    shutil.copy(people / "p0" / "0.png", people / "p1" / "9.png")
    crops = crops_of(people, DataSettings("aligned", landmarks=manifest))
    np.testing.assert_allclose(crops.face(0).landmarks, stored, atol=0.05)
    np.testing.assert_allclose(crops.face(9).landmarks, stored, atol=0.05)  # now the same picture
    assert crops.counts["not_stored"] == 1


def test_samples_vary_by_epoch_and_view_and_test_masks_are_fixed(people):
    crops, mask = crops_of(people), MaskSettings(templates=2)
    samples = Samples(crops, TrainSettings(mask_probability=1, mask=mask))
    keys = [(0, 0, 0), (0, 1, 0), (0, 0, 1), (0, None, 0), (0, None, 1)]
    assert len({samples[key][0].tobytes() for key in keys}) == 5
    assert np.array_equal(samples[0, None, 0][0], crops.pixels(0))
    other = Samples(crops, TrainSettings(mask_probability=0, mask=mask))
    assert np.array_equal(samples[0, None, 1][0], other[0, None, 1][0])


@pytest.mark.parametrize("place", ["subfolder", "copy"])
def test_variants_stay_together_in_any_part_or_copy_of_a_run(people, tmp_path, place):
    shutil.copytree(people.rename(tmp_path / "moved"), people / "train")
    images = apply(people, variants=3) / "train"
    crops = crops_of(shutil.copytree(images, tmp_path / "copy") if place == "copy" else images)
    photos = crops.records["photo"].reshape(10, 3)
    assert (photos[:, 0] == photos.T).all() and len(set(photos[:, 0])) == 10


@pytest.fixture
def shards(tmp_path, portrait):
    """Two shards with the same keys, and the face in another place in each."""
    (tmp_path / "in").mkdir()
    for number, left in enumerate((120, 0)):
        with webdataset.TarWriter(str(tmp_path / f"in/{number:05}.tar"), encoder=False) as writer:
            photo = encoded(portrait[:260, left : left + 360])
            writer.write({"__key__": "k", "jpg": photo, "cls": b"n%d" % number})
    return tmp_path / "in"


@pytest.mark.parametrize("format", ["webdataset", "folder"])
def test_shards_that_share_keys_get_their_own_stored_faces(shards, tmp_path, format):
    settings = ApplySettings(MaskSettings(2), format=format)
    mask_dataset(shards, out := tmp_path / "out", settings, execution=Execution(1))
    for images, landmarks in (shards, out), (out, None):
        crops = crops_of(images, DataSettings(landmarks=landmarks))
        assert crops.people == ["n0", "n1"] or format == "folder"
        assert not crops.counts["not_stored"] and len(set(crops.records["photo"])) == 2
        assert np.abs(crops.pixels(0) - crops.pixels(1).astype(int))[:50, 30:].mean() < 15


@pytest.mark.parametrize(("axes", "cause"), [([1, 0], "not form a face"), ([0, 1], "in both")])
def test_stored_faces_that_are_wrong_or_ambiguous_are_refused(shards, tmp_path, face, axes, cause):
    entry = {"box": face.box, "landmarks": face.landmarks[:, axes].tolist()}
    (manifest := tmp_path / "m.jsonl").write_text(json.dumps({"source": "k.jpg", "faces": [entry]}))
    with pytest.raises(MaskgenError, match=cause):
        crops_of(shards, DataSettings(landmarks=manifest))


def test_a_photo_that_could_not_be_read_is_tried_again(people):
    real = open

    def flaky(path, *arguments, **options):
        if str(path).endswith("3.png"):
            raise OSError(errno.EIO, "Input/output error")
        return real(path, *arguments, **options)

    with mock.patch("builtins.open", flaky):
        assert len(crops_of(people)) == 9
    assert len(crops_of(people)) == 10
