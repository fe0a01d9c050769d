import io
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import cv2
import numpy as np
import PIL.Image
import pytest
import skimage.data
from face_helpers import error, placed

from maskgen import (
    FindSettings,
    Masker,
    MaskgenError,
    find_face,
    find_faces,
    read_image,
)
from maskgen.faces import centre_face, finder, networks
from maskgen.faces.align import align, alignment_matrix
from maskgen.faces.search import NO_SUBJECT, NOT_ALIGNED, search
from maskgen.images import write_image
from maskgen.jobs.manifest import read_manifest

# Read off the portrait, enlarged (model-labelled).
PORTRAIT_FIVE = [(203.5, 101), (247, 103.5), (224.5, 126), (201.5, 139.5), (245, 142)]


def test_the_portrait_has_one_bare_face_with_depth(face):
    assert np.linalg.norm(face.five_points - PORTRAIT_FIVE, axis=1).max() < 4
    assert (face.found_by, face.wears_mask) == ("builtin", False)
    assert face.confidence > 0.9
    assert face.depth[30] < face.depth[[36, 45]].min() < face.depth[[0, 16]].min()


@pytest.mark.parametrize("roll", range(15, 360, 15))
def test_a_face_is_found_at_any_roll(portrait, face, roll):
    matrix = cv2.getRotationMatrix2D((224, 125), roll, 1) - [[0, 0, 99], [0, 0, 0]]
    assert (
        error(find_face(cv2.warpAffine(portrait, matrix, (250, 250))), face.transformed(matrix))
        < 0.1
    )


@pytest.mark.parametrize(("seed", "name"), [(1, "valved-white"), (3, "surgical-pink")])
def test_a_collar_is_not_the_subject_in_place_of_a_masked_face(portrait, face, seed, name):
    masker = Masker()
    assert error(find_face(masker.draw(portrait, face, masker.choose(seed, name))), face) < 0.2


def test_masked_faces_are_found_and_nine_in_ten_known_to_be_masked(portrait, face):
    masker = Masker()
    draws = [masker.choose(seed, name) for seed, name in enumerate(masker.names)]
    found = [find_face(masker.draw(portrait, face, draw)) for draw in draws]
    assert max(error(each, face) for each in found) < 0.2
    assert np.mean([each.wears_mask for each in found]) >= 0.9


def test_a_large_face_is_polished_in_place(portrait, face):
    large = cv2.resize(portrait, None, fx=3, fy=3)
    rough = finder.Finder(networks.Pyramid(large)).search(everyone=False).fits[0]
    found = find_face(large)
    assert 0.1 < np.abs(found.landmarks - rough.landmarks).mean() < 6
    assert np.linalg.norm((found.five_points - 1) / 3 - PORTRAIT_FIVE, axis=1).max() < 3


@pytest.mark.parametrize(
    ("size", "centre", "scale", "roll"),
    [
        ((112, 112), (56, 68), 0.85, 0),
        ((96, 112), (48, 68), 0.85, 0),
        ((180, 180), (90, 88), 2.1, 0),
        ((224, 224), (112, 110), 3.3, 0),
        ((32, 32), (16, 18), 0.25, 0),
        ((250, 250), (125, 125), 1, 30),
        ((250, 250), (125, 125), 1, -30),
        ((640, 480), (200, 200), 0.6, 25),
        ((640, 480), (420, 150), 0.7, -30),
        ((1200, 900), (300, 600), 1.4, 33),
        ((640, 480), (200, 200), 1.3, 50),
        ((640, 480), (320, 200), 1.3, -45),
        ((4000, 3000), (3000, 700), 0.8, 0),
        ((4000, 3000), (2000, 1300), 12, 0),
        ((40000, 300), (35000, 150), 1.2, 0),
    ],
)
def test_faces_are_found_at_any_framing(portrait, face, size, centre, scale, roll):
    image, expected = placed(portrait, face, size, centre, scale, roll)
    assert error(find_face(image), expected) < 0.12


@pytest.mark.parametrize(("scale", "roll"), [(1, 0), (0.6, 0), (1, 40)])
def test_the_central_subject_beats_a_larger_bystander(portrait, face, scale, roll):
    image, bystander = placed(portrait, face, (760, 420), (135, 210), 1.8)
    image, subject = placed(portrait, face, (760, 420), (380, 210), scale, roll, canvas=image)
    assert error(find_face(image), subject) < 0.12
    first, second = find_faces(image)
    assert error(first, subject) < 0.12
    assert error(second, bystander) < 0.12


def test_a_large_subject_beats_a_tiny_face_behind_it(portrait, face):
    image, subject = placed(portrait, face, (1500, 1000), (480, 420), 3.2)
    image, _ = placed(portrait, face, (1500, 1000), (800, 500), 0.5, canvas=image)
    assert error(find_face(image), subject) < 0.12


@pytest.mark.parametrize("name", ["coffee", "chelsea", "brick", "rocket", "coins", "page"])
def test_no_face_is_invented(name):
    assert find_faces(getattr(skimage.data, name)()) == []


@pytest.mark.parametrize("shape", [(1, 1), (1, 900), (12, 12), (13, 5000), (5000, 13)])
def test_odd_sizes_have_no_face(shape):
    assert find_face(np.random.default_rng(0).integers(0, 255, shape, np.uint8)) is None


def test_threads_get_the_same_faces(portrait, face):
    images = [placed(portrait, face, (300, 300), (100 + 9 * i, 150))[0] for i in range(12)]
    with ThreadPoolExecutor(4) as pool:
        together = [f.box for f in pool.map(find_face, images)]
    assert together == [find_face(image).box for image in images]


@pytest.mark.parametrize("columns", [slice(0, 112), slice(8, 104)])
def test_aligned_crops_need_no_search(portrait, face, columns):
    matrix = alignment_matrix(face.five_points) - [[0, 0, columns.start], [0, 0, 0]]
    found = find_face(align(portrait, face.five_points)[:, columns], FindSettings(aligned=True))
    assert found.found_by == "aligned"
    assert error(found, face.transformed(matrix)) < 0.06


def test_the_subjects_of_lfw_are_found(data):
    lines = (data / "lfw/five_points.tsv").read_text().splitlines()[1::20]
    near, guessed = [], []
    for name, *values in (line.split("\t") for line in lines):
        five = np.array(values, float).reshape(5, 2)
        found = find_face(read_image(data / "lfw/images" / name))
        near.append(found is not None and np.abs(found.five_points - five).mean() < 8)
        guessed.append(centre_face((250, 250)).five_points - five)
    assert np.mean(near) > 0.99
    assert np.abs(np.mean(guessed, axis=0)).max() < 4


def test_importing_and_help_load_nothing_heavy():
    code = """
import sys, maskgen.cli
for words in (["--help"], ["apply", "--help"]):
    maskgen.cli.main(words, standalone_mode=False)
assert not {"numpy", "torch", "dlib", "cv2"} & set(sys.modules)
import maskgen.dataset.apply
maskgen.find_face(maskgen.read_image(maskgen.sample_portrait()))
assert not {"torch", "dlib"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", code], check=True, capture_output=True, env=os.environ)


def test_a_bystander_is_not_taken_for_a_subject_that_cannot_be_fitted(portrait, face, monkeypatch):
    image, bystander = placed(portrait, face, (760, 420), (135, 210), 1.2)
    image, _ = placed(portrait, face, (760, 420), (380, 210), canvas=image)
    fit = networks.Pyramid.fit

    def doubtful_at_the_centre(pyramid, frame, *network):
        made = fit(pyramid, frame, *network)
        return (
            made if frame.centre.real < 260 else replace(made, confidence=min(made.confidence, 0.3))
        )

    monkeypatch.setattr(networks.Pyramid, "fit", doubtful_at_the_centre)
    found = search(image, FindSettings())
    assert (found.faces, found.reason) == ([], NO_SUBJECT)
    (only,) = find_faces(image)
    assert error(only, bystander) < 0.12


def test_find_faces_gives_everyone_whatever_the_settings(portrait):
    group = np.hstack([portrait[:250, 100:350]] * 3)
    assert len(find_faces(group)) == len(find_faces(group, FindSettings(detector="builtin"))) == 3


@pytest.mark.parametrize("quality", [40, 60, 75, 95])
def test_the_badge_on_the_portrait_is_not_a_face(portrait, quality):
    PIL.Image.fromarray(portrait).save(file := io.BytesIO(), "JPEG", quality=quality)
    assert len(find_faces(PIL.Image.open(file))) == 1


def test_aligned_masks_no_photo_that_is_not_a_crop(cli, portrait, face, tmp_path):
    crop = align(portrait, face.five_points)
    photos = {"crop": crop, "loose": portrait[:250, 100:350], "whole": portrait, "over": crop[::-1]}
    for name, pixels in photos.items():
        write_image(tmp_path / f"in/{name}.png", np.ascontiguousarray(pixels))
    done = cli("apply", tmp_path / "in", "-o", tmp_path / "out", "--aligned", "--jobs", 1)
    reasons = {row["source"][:-4]: row.get("reason") for row in read_manifest(tmp_path / "out")}
    assert reasons == dict.fromkeys(photos, NOT_ALIGNED) | {"crop": None}
    assert "3 of those are not aligned crops" in done.output


@pytest.mark.parametrize(("name", "shape"), [("detector", (62, 90)), ("landmarks", (64, 64))])
def test_both_runtimes_agree(portrait, name, shape):
    pytest.importorskip("onnxruntime")
    model = (networks.WEIGHTS / f"{name}.onnx").read_bytes()
    one, other = networks.in_onnx_runtime(model), networks.in_opencv(model)
    for pixels in (cv2.resize(portrait[50:200, 150:300], size) for size in (shape, (64, 64))):
        assert one(pixels) == pytest.approx(other(pixels), abs=0.01)


def test_the_weights_are_small_and_damage_is_named(tmp_path, monkeypatch):
    assert 1e5 < sum(path.stat().st_size for path in networks.WEIGHTS.iterdir()) < 5e6
    (tmp_path / "detector.onnx").write_bytes(
        (networks.WEIGHTS / "detector.onnx").read_bytes()[:999]
    )
    monkeypatch.setattr(networks, "WEIGHTS", tmp_path)
    with pytest.raises(MaskgenError, match=r"detector\.onnx: install maskgen again"):
        networks.load.__wrapped__("detector")
