import json

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from skimage.transform import estimate_transform

from maskgen import Face, MaskgenError
from maskgen.faces.align import ARCFACE_POINTS, align, alignment_matrix, similarity
from maskgen.faces.frame import Frame


@given(st.integers(0, 10**6))
def test_the_similarity_is_scikit_images(seed):
    points = np.random.default_rng(seed).uniform(0, 250, (5, 2))
    expected = estimate_transform("similarity", points, ARCFACE_POINTS).params[:2]
    assert similarity(points, ARCFACE_POINTS) == pytest.approx(expected, abs=1e-6)


def test_aligning_a_large_face_averages_and_does_not_shift(portrait, face):
    large = cv2.resize(portrait, None, fx=6, fy=6).astype(int)
    large[::2] += 40
    large[1::2] -= 40
    crop = align(large.clip(0, 255).astype(np.uint8), (face.five_points + 0.5) * 6 - 0.5)
    assert np.abs(crop.astype(int) - align(portrait, face.five_points)).mean() < 7


@pytest.mark.parametrize("landmarks", [np.zeros((5, 2)), np.full((68, 2), np.nan), "x", None])
def test_bad_landmarks_are_refused(landmarks):
    with pytest.raises(MaskgenError, match="landmarks"):
        Face((0, 0, 1, 1), landmarks)


def test_a_stored_face_is_the_same_face(face):
    stored = Face.from_dict(json.loads(json.dumps(face.to_dict())))
    for name, value in vars(face).items():
        assert value is not None
        assert np.array_equal(getattr(stored, name), value)


@given(roll=st.floats(-180, 180), scale=st.floats(0.1, 10), shift=st.floats(-500, 500))
def test_a_frame_moves_with_its_face(face, roll, scale, shift):
    matrix = cv2.getRotationMatrix2D((shift, 0), roll, scale)
    moved = face.transformed(matrix)
    crops = [
        cv2.transform(f.landmarks[None], Frame.of(f.landmarks).to_crop()) for f in (face, moved)
    ]
    assert crops[0] == pytest.approx(crops[1], abs=0.15)
    assert moved.depth == pytest.approx(face.depth * scale, abs=0.06)


@pytest.mark.parametrize("yaw", [-90, -60, 0, 75, 90])
def test_a_frame_stays_upright_up_to_full_profile(face, yaw):
    cos, sin = np.cos(np.radians(yaw)), np.sin(np.radians(yaw))
    level = face.transformed(alignment_matrix(face.five_points))
    x, y = level.landmarks.T
    frame = Frame.of(np.c_[x * cos - level.depth * sin, y])
    assert abs(np.angle(frame.edge, deg=True)) < 20
