"""What the natural look adds, and the ways of wearing and dyeing a mask."""

from collections import Counter

import cv2
import numpy as np
import pytest
from test_engine import lightness, paint

from maskgen import Face, Masker, MaskSettings
from maskgen.faces.landmarks import MEAN_FACE
from maskgen.images import write_image
from maskgen.masking.camera import Camera
from maskgen.masking.mesh import Pose

NATURAL, PAPER = MaskSettings(), MaskSettings(look="paper")
PARTS = {"eyes": [40, 47], "nose": [30], "mouth": [48, 62, 54], "chin": [8]}
SKIN = (200, 150, 125)
FLAT = np.full((560, 520, 3), SKIN, np.uint8)


def turned(yaw):
    """The mean face, four times the size, with its middle swung sideways."""
    points = MEAN_FACE.copy()
    points[:, 0] += yaw * 40 * np.clip(1 - ((points[:, 0] - 56) / 41) ** 2, 0, 1) * 0.6
    points[27:31, 0] += yaw * np.array([0, 3, 6, 10])
    return Face((0, 0, 1, 1), points * 4 + (36, 0))


@pytest.mark.parametrize("side", [-1, 1])
def test_the_mask_is_lit_from_the_side_that_the_face_is(portrait, face, side):
    middle = round(face.landmarks[30, 0])
    ramp = np.clip(0.7 + side * (np.arange(512) - middle) / 120, 0.2, 1)
    pixels, opacity = paint(
        (portrait * ramp[:, None]).astype(np.uint8), face, NATURAL, "kf94-white"
    )
    level = np.ma.array(lightness(pixels), mask=opacity < 255)
    assert side * (level[:, middle:].mean() - level[:, :middle].mean()) > 10


def test_a_white_mask_takes_the_colour_of_the_light(portrait, face):
    def warmth(tint):
        pixels, opacity = paint((portrait * tint).astype(np.uint8), face, NATURAL, "kf94-white")
        red, _, blue = pixels[opacity == 255].mean(axis=0)
        return red / blue

    assert warmth((0.7, 0.85, 1)) + 0.08 < warmth((0.9, 0.9, 0.9)) < warmth((1, 0.85, 0.6)) - 0.08


@pytest.mark.parametrize(("tint", "is_grey"), [((1, 0.98, 0.95), True), ((1, 0.9, 0.8), False)])
def test_a_faintly_tinted_scan_counts_as_grey(portrait, face, tint, is_grey):
    scan = (portrait.mean(axis=2, keepdims=True) * tint).astype(np.uint8)
    pixels, opacity = paint(scan, face, NATURAL)
    assert (np.ptp(pixels[opacity == 255], axis=1).max() == 0) == is_grey


def test_a_shadow_falls_under_the_chin_and_not_beside_the_jaw():
    pixels, opacity = paint(FLAT, turned(0), NATURAL)
    bottom = np.flatnonzero(opacity[:, 260])[-1]
    assert pixels[bottom + 2, 260, 0] < SKIN[0] - 25
    beside = np.flatnonzero(opacity[330])[0] - 22
    assert pixels[330, beside, 0] >= SKIN[0] - 3


@pytest.mark.parametrize(
    ("yaw", "sides"), [(0, [True, True]), (0.7, [True, False]), (-0.7, [False, True])]
)
def test_straps_run_to_the_ears_in_view(yaw, sides):
    face = turned(yaw)
    pixels, opacity = paint(FLAT, face, NATURAL)
    straps = (pixels[..., 2] > SKIN[2] + 25) & (opacity == 0)
    ears = face.landmarks[[0, 16]].round().astype(int)
    assert [straps[y - 12 : y + 12, x - 20 : x + 20].any() for x, y in ears] == sides


def test_the_paper_look_has_neither_straps_nor_shadow():
    pixels, opacity = paint(FLAT, turned(0), PAPER)
    assert (pixels[opacity == 0] == SKIN).all()


def test_blur_and_grain_are_read_from_the_photo(portrait, face):
    def read(photo):
        return Camera.of(photo, face.landmarks, Pose.of(face.landmarks).unit)

    soft = cv2.GaussianBlur(portrait, (0, 0), 2.5)
    assert read(soft).blur > 1.4 * read(portrait).blur
    noise = np.random.default_rng(0).normal(0, 6, (512, 512, 1))
    assert read(soft).grain < 1
    assert read(np.clip(soft + noise, 0, 255).astype(np.uint8)).grain == pytest.approx(6, rel=0.2)


def test_the_fabric_is_as_soft_and_as_grainy_as_the_photo(portrait, face):
    def detail(photo, name):
        pixels, opacity = paint(photo, face, NATURAL, name)
        inner = cv2.erode(opacity, np.ones((7, 7))) == 255
        return cv2.Laplacian(pixels[..., 1], cv2.CV_32F)[inner].std()

    soft = cv2.GaussianBlur(portrait, (0, 0), 2)
    noisy = np.clip(soft + np.random.default_rng(0).normal(0, 6, (512, 512, 1)), 0, 255)
    assert detail(soft, "pleated-gingham") < detail(portrait, "pleated-gingham") / 2
    assert detail(noisy.astype(np.uint8), "sponge-grey") > 3 * detail(soft, "sponge-grey")


@pytest.mark.parametrize("settings", [NATURAL, PAPER])
@pytest.mark.parametrize(
    ("wear", "covered"),
    [("correct", "nose mouth chin"), ("below-nose", "mouth chin"), ("chin", "chin")],
)
def test_each_way_of_wearing(portrait, face, settings, wear, covered):
    for name in Masker().names:
        _, opacity = paint(portrait, face, settings, name, wear=wear)
        for part, numbers in PARTS.items():
            x, y = face.landmarks[numbers].round().astype(int).T
            assert ((opacity[y, x] > 127) == (part in covered)).all(), (name, part)


def test_a_mix_of_ways_follows_its_weights():
    masker = Masker(MaskSettings(wear="correct=6, below-nose=3, chin=1"))
    counts = Counter(masker.choose(seed).wear for seed in range(2000))
    assert [counts[w] / 2000 for w in ("correct", "below-nose", "chin")] == pytest.approx(
        [0.6, 0.3, 0.1], abs=0.03
    )


@pytest.mark.parametrize("name", ["surgical-blue", "surgical-black"])
def test_a_colour_keeps_the_folds(name):
    plain, opacity = paint(FLAT, turned(0), PAPER, name)
    red, _ = paint(FLAT, turned(0), PAPER, name, color="#c02020")
    inner = opacity == 255
    assert np.median(red[inner], axis=0) == pytest.approx((170, 48, 48), abs=30)
    assert np.corrcoef(lightness(plain)[inner], lightness(red)[inner])[0, 1] > 0.7


def test_a_colour_replaces_a_print():
    printed, opacity = paint(FLAT, turned(0), PAPER, "pleated-gingham")
    dyed, _ = paint(FLAT, turned(0), PAPER, "pleated-gingham", color="#888")
    detail = [cv2.Laplacian(p[..., 1], cv2.CV_32F)[opacity == 255].std() for p in (printed, dyed)]
    assert detail[1] < detail[0] / 2


def test_a_pattern_is_printed_the_right_way_round(tmp_path):
    pattern = np.zeros((40, 60, 3), np.uint8)
    pattern[:, :30, 0] = pattern[:, 30:, 2] = 255
    write_image(tmp_path / "flag.png", pattern)
    pixels, _ = paint(FLAT, turned(0), MaskSettings(pattern=tmp_path / "flag.png"))
    assert (pixels[350, 200].argmax(), pixels[350, 320].argmax()) == (0, 2)


def test_random_colours_vary_and_change_no_other_draw():
    plain, dyed = Masker(), Masker(MaskSettings(color="random"))
    assert len({dyed.choose(seed).color for seed in range(20)}) == 20
    assert vars(dyed.choose(3)) | {"color": None} == vars(plain.choose(3))
