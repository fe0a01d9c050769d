"""The MTCNN detector."""

import cv2
import numpy as np
import pytest
from bench_helpers import lfw_style

from maskgen import FindSettings, find_face, mask_image
from maskgen.faces import mtcnn
from maskgen.faces.align import align
from maskgen.images import read_image

pytest.importorskip("facenet_pytorch")
MTCNN = FindSettings(detector="mtcnn")


def test_the_68_points_are_those_that_hogs_box_gives(portrait, face):
    found = find_face(portrait, MTCNN)
    assert found.found_by == "mtcnn"
    assert np.linalg.norm(found.landmarks - face.landmarks, axis=1).mean() < 2


def test_a_masked_face_and_a_face_that_fills_the_frame_are_found(portrait, face):
    photo = lfw_style(portrait)
    eyes = mtcnn.detect(mask_image(photo))[0].five_points[:2]
    assert np.abs(eyes - find_face(photo).five_points[:2]).max() < 5
    assert mtcnn.detect(align(portrait, face.five_points)[30:105, 22:90])


def test_a_large_picture_is_scaled_down_and_the_points_back_up(portrait, face, monkeypatch):
    monkeypatch.setattr(mtcnn, "_MOST_PIXELS", 300**2)
    five = mtcnn.detect(cv2.resize(portrait, None, fx=3, fy=3))[0].five_points
    assert np.abs(five / 3 - face.five_points).max() < 6


@pytest.mark.parametrize("shape", [(1, 1), (16, 16), (20, 20), (21, 400), (400, 19), (90, 90)])
def test_a_tiny_or_empty_picture_has_no_face(shape):
    assert mtcnn.detect(np.full((*shape, 3), 120, np.uint8)) == []


def test_the_subject_is_found_in_lfw(data):
    for line in (data / "lfw/five_points.tsv").read_text().splitlines()[::400]:
        name, *numbers = line.split("\t")
        found = find_face(read_image(data / "lfw/images" / name), MTCNN)
        assert np.abs(found.five_points - np.array(numbers, float).reshape(5, 2)).mean() < 5
