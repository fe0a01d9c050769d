import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import cv2
import numpy as np
import pytest
import skimage.data
from hypothesis import given
from hypothesis import strategies as st
from skimage.transform import SimilarityTransform

from maskgen import Face, FindSettings, MaskgenError, find_face, find_faces, read_image
from maskgen.faces import centre_face, dlib_models
from maskgen.faces.align import ARCFACE_POINTS, align, alignment_matrix, similarity


def error(found, expected):
    """The mean distance between two faces' five points, in eye distances."""
    eyes = np.linalg.norm(expected.five_points[0] - expected.five_points[1])
    return np.linalg.norm(found.five_points - expected.five_points, axis=1).mean() / eyes


def placed(portrait, face, size, centre, scale=1.0, roll=0, canvas=None):
    """Put the portrait's head on a grey canvas. Return the canvas, and where the face must be."""
    matrix = cv2.getRotationMatrix2D((224, 125), roll, scale)
    matrix[:, 2] += np.subtract(centre, (224, 125))
    canvas = np.full((size[1], size[0], 3), 128, np.uint8) if canvas is None else canvas
    region = np.zeros((512, 512), np.uint8)
    region[20:215, 155:295] = 1
    where = cv2.warpAffine(region, matrix, size) > 0
    canvas[where] = cv2.warpAffine(portrait, matrix, size)[where]
    return canvas, face.transformed(matrix)


def test_the_cut_down_detector_agrees_with_the_stock_one(portrait):
    grey = cv2.cvtColor(portrait, cv2.COLOR_RGB2GRAY)
    boxes, scores, _ = dlib_models.library().get_frontal_face_detector().run(grey, 0)
    stock = [
        ((b.left(), b.top(), b.right(), b.bottom()), s) for b, s in zip(boxes, scores, strict=True)
    ]
    assert stock
    assert [(d.box, d.score) for d in dlib_models.scan(grey, levels=40)] == stock


def test_the_landmark_model_loads_from_any_path(portrait, face, tmp_path, monkeypatch):
    (path := tmp_path / "José.dat").symlink_to(
        dlib_models.model_path("shape_predictor_68_face_landmarks.dat")
    )
    monkeypatch.setattr(dlib_models, "model_path", lambda name: str(path))
    model = dlib_models._predictor.__wrapped__()
    monkeypatch.setattr(dlib_models, "_predictor", lambda: model)
    assert (find_face(portrait).landmarks == face.landmarks).all()


@pytest.mark.parametrize(
    ("size", "centre", "scale", "roll"),
    [
        ((112, 112), (56, 68), 0.85, 0),
        ((96, 112), (48, 68), 0.85, 0),
        ((180, 180), (90, 88), 2.1, 0),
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


def test_the_badge_on_the_portrait_is_not_a_face(portrait):
    assert len(find_faces(portrait)) == 1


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


@given(st.integers(0, 10**6))
def test_the_similarity_is_scikit_images(seed):
    points = np.random.default_rng(seed).uniform(0, 250, (5, 2))
    expected = SimilarityTransform.from_estimate(points, ARCFACE_POINTS).params[:2]
    assert similarity(points, ARCFACE_POINTS) == pytest.approx(expected, abs=1e-6)


def test_aligning_a_large_face_averages_and_does_not_shift(portrait, face):
    large = cv2.resize(portrait, None, fx=6, fy=6).astype(int)
    large[::2] += 40
    large[1::2] -= 40
    crop = align(large.clip(0, 255).astype(np.uint8), (face.five_points + 0.5) * 6 - 0.5)
    assert np.abs(crop.astype(int) - align(portrait, face.five_points)).mean() < 7


def test_a_stored_face_is_the_same_face(face):
    stored = Face.from_dict(json.loads(json.dumps(face.to_dict())))
    assert (stored.box, stored.found_by) == (face.box, face.found_by)
    assert (stored.landmarks == face.landmarks).all()


@pytest.mark.parametrize("landmarks", [np.zeros((5, 2)), np.full((68, 2), np.nan), "x", None])
def test_bad_landmarks_are_refused(landmarks):
    with pytest.raises(MaskgenError, match="landmarks"):
        Face((0, 0, 1, 1), landmarks)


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
import maskgen.faces, maskgen.masking.masker, maskgen.dataset.apply
assert not {"torch", "dlib"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", code], check=True, capture_output=True, env=os.environ)
