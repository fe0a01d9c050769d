from types import SimpleNamespace

import numpy as np
from bench_helpers import aligned_portrait

from maskgen.benchmark.datasets import alignment
from maskgen.faces.align import ALIGNED_FACE, ARCFACE_POINTS
from maskgen.images import Photo


def test_a_faint_fit_in_place_gives_way_to_a_face_that_is_found(monkeypatch):
    faint = SimpleNamespace(landmarks=ALIGNED_FACE.landmarks, confidence=0.2)
    monkeypatch.setattr(alignment, "refine", lambda *_: faint)
    turned = alignment.search(Photo(aligned_portrait()[::-1, ::-1].copy()))
    assert np.abs(turned.five - (111 - ARCFACE_POINTS)).max() < 6
    assert alignment.search(Photo(np.zeros((112, 112, 3), np.uint8))).how == "aligned"
