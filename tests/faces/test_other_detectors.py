"""`--detector hog` and `--detector mtcnn`."""

import sys

import cv2
import numpy as np
import pytest
from face_helpers import error, placed

from maskgen import FindSettings, MaskgenError, find_face, find_faces
from maskgen.faces import dlib_models, mtcnn
from maskgen.faces.search import NO_SUBJECT, search


@pytest.fixture
def dlib():
    return pytest.importorskip("dlib")


@pytest.fixture(params=["hog", "mtcnn"])
def settings(request):
    pytest.importorskip({"hog": "dlib", "mtcnn": "facenet_pytorch"}[request.param])
    return FindSettings(detector=request.param)


def test_hog_is_plain_dlib(dlib, portrait):
    photo = portrait[:250, 100:350].copy()
    (box,) = dlib.get_frontal_face_detector()(photo, 1)
    shape = dlib.shape_predictor(dlib_models.model_path(dlib_models.PREDICTOR))(photo, box)
    found = find_face(photo, FindSettings(detector="hog"))
    assert found.box == (box.left(), box.top(), box.right(), box.bottom())
    assert found.landmarks.tolist() == [[p.x, p.y] for p in shape.parts()]


def test_the_68_points_are_in_dlibs_order(portrait, face, settings):
    found = find_face(portrait, settings)
    assert found.found_by == settings.detector
    gaps = np.linalg.norm(found.landmarks - face.landmarks, axis=1)
    assert gaps[17:].max() < 7
    assert gaps.mean() < 3.5


@pytest.mark.parametrize("turns", [1, 2, 3])
def test_a_turned_photo_gets_the_right_face_or_none(portrait, settings, turns):
    photo = np.ascontiguousarray(np.rot90(portrait[:250, 100:350], turns))
    found = find_face(photo, settings)
    assert found is None or error(found, find_face(photo)) < 0.15


def test_a_finding_that_is_no_face_is_dropped(portrait, face, monkeypatch):
    badge = face.transformed(np.array([[0.6, 0, 170], [0, 0.6, 290]]))
    upside_down = face.transformed(cv2.getRotationMatrix2D((225, 102), 180, 1))
    monkeypatch.setattr(dlib_models, "detect", lambda image: [badge, upside_down, face])
    assert [found.box for found in find_faces(portrait, FindSettings(detector="hog"))] == [face.box]


def test_a_bystander_is_not_masked_when_hog_misses_the_subject(dlib, portrait, face):
    image, _ = placed(portrait, face, (760, 420), (135, 210), 1.2)
    image, _ = placed(portrait, face, (760, 420), (380, 210), roll=90, canvas=image)
    assert search(image, FindSettings(detector="hog")).reason == NO_SUBJECT


def test_mtcnn_gives_a_face_that_overfills_its_frame_its_own_size(portrait, face):
    pytest.importorskip("facenet_pytorch")
    matrix = np.array([[3.0, 0, -3 * 187], [0, 3, -3 * 86]])
    found = find_face(cv2.warpAffine(portrait, matrix, (224, 224)), FindSettings(detector="mtcnn"))
    widths = [np.ptp(each.landmarks[1:16, 0]) for each in (found, face.transformed(matrix))]
    assert widths[0] / widths[1] == pytest.approx(1, abs=0.12)


def test_mtcnn_scales_a_large_picture_down_and_its_points_back_up(portrait, face, monkeypatch):
    pytest.importorskip("facenet_pytorch")
    monkeypatch.setattr(mtcnn, "_MOST_PIXELS", 300**2)
    _, _, five = mtcnn.scan(cv2.resize(portrait, None, fx=3, fy=3))[0]
    assert np.abs(five / 3 - face.five_points).max() < 6


@pytest.mark.parametrize("shape", [(1, 1), (16, 16), (20, 20), (21, 400), (400, 19), (90, 90)])
def test_a_tiny_or_empty_picture_has_no_face(shape, settings):
    assert find_faces(np.full((*shape, 3), 120, np.uint8), settings) == []


@pytest.mark.parametrize("name", ["cut.dat", "José.dat"])
def test_a_damaged_dlib_model_is_named(dlib, tmp_path, monkeypatch, name):
    with open(dlib_models.model_path(dlib_models.PREDICTOR), "rb") as whole:  # noqa: PTH123
        (tmp_path / name).write_bytes(whole.read(300_000))
    monkeypatch.setattr(dlib_models, "model_path", lambda _: str(tmp_path / name))
    with pytest.raises(
        MaskgenError, match=f"{name} is missing or damaged.*face-recognition-models"
    ):
        dlib_models.predictor.__wrapped__()


def test_dlibs_model_loads_from_any_path(dlib, portrait, tmp_path, monkeypatch):
    plain, box = dlib_models.predictor(), dlib.rectangle(180, 80, 270, 170)
    (path := tmp_path / "José.dat").symlink_to(dlib_models.model_path(dlib_models.PREDICTOR))
    monkeypatch.setattr(dlib_models, "model_path", lambda _: str(path))
    odd = dlib_models.predictor.__wrapped__()
    assert str(odd(portrait.copy(), box).parts()) == str(plain(portrait.copy(), box).parts())


def test_hog_without_dlib_names_the_extra(portrait, monkeypatch):
    monkeypatch.setitem(sys.modules, "dlib", None)
    dlib_models.predictor.cache_clear()
    with pytest.raises(MaskgenError, match=r"\[dlib\]"):
        find_face(portrait, FindSettings(detector="hog"))
