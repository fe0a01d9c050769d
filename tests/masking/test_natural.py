"""What the natural look adds, and the ways of wearing and dyeing a mask."""

import shutil
from collections import Counter
from dataclasses import replace

import cv2
import numpy as np
import pytest
from scipy.ndimage import binary_fill_holes
from scipy.spatial.transform import Rotation
from test_engine import lightness, paint

from maskgen import Face, Masker, MaskSettings
from maskgen.errors import SettingsError
from maskgen.images import write_image
from maskgen.masking.mesh import Pose
from maskgen.masking.natural.camera import Camera
from maskgen.masking.natural.head import MEAN_HEAD, Head
from maskgen.templates import find_templates

NATURAL, PAPER = MaskSettings(), MaskSettings(look="paper")
PARTS = {"eyes": [40, 47], "nose": [30], "mouth": [48, 62, 54], "chin": [8]}
SKIN = (200, 150, 125)
FLAT = np.full((560, 520, 3), SKIN, np.uint8)


def turned(yaw, pitch=0, depth=True):
    """The mean head, with its nose turned `yaw` radians to the image's right."""
    x, y, z = (Rotation.from_euler("yx", [-yaw, pitch]).apply(MEAN_HEAD - (0, 0, 0.5)) * 138).T
    return Face((0, 0, 1, 1), np.column_stack([x + 260, y + 232]), depth=z if depth else None)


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

    assert warmth((0.7, 0.85, 1)) + 0.06 < warmth((0.9, 0.9, 0.9)) < warmth((1, 0.85, 0.6)) - 0.06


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
    assert [straps[y - 24 : y + 24, x - 20 : x + 20].any() for x, y in ears] == sides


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


SHAPES = [*Masker().names[:8], "duckbill-white"]


def at(plane, points):
    x, y = np.rint(points).astype(int).T
    return plane[y, x]


@pytest.mark.parametrize("depth", [True, False])
@pytest.mark.parametrize(("yaw", "pitch"), [(0, 0), (0.5, 0.2), (-0.9, -0.3)])
def test_the_heads_turn_is_recovered_with_or_without_depth(yaw, pitch, depth):
    face = turned(yaw, pitch, depth)
    head = Head.of(face.landmarks, face.depth)
    assert head.turn == pytest.approx(np.sin(yaw), abs=0.01)
    assert head.unit == pytest.approx(138, rel=0.08)


@pytest.mark.parametrize("name", SHAPES)
@pytest.mark.parametrize("yaw", [-1.55, -0.8, 0, 0.4, 1.55])
def test_each_shell_covers_nose_and_mouth_up_to_full_profile(name, yaw):
    face, masker = turned(yaw), Masker()
    values = vars(masker.choose(1, name)).copy()
    _, opacity = paint(FLAT, face, NATURAL, values.pop("template"), **values)
    assert at(opacity, face.landmarks[[30, 33, 48, 51, 54, 57]]).min() > 250
    near_eye, near_ear = (slice(36, 42), 1) if yaw > 0 else (slice(42, 48), 15)
    assert not at(opacity, face.landmarks[near_eye]).any()
    assert abs(yaw) < 0.5 or not at(opacity, face.landmarks[near_ear])


def test_the_far_side_is_hidden():
    """The valve of this mask is on its image-right cheek."""
    whites = [
        (lightness(paint(FLAT // 2, turned(yaw), replace(NATURAL, alpha=0), "valved-grey",
                         color="#002")[0])[290:400, 200:] > 60).sum()
        for yaw in (-1.3, 1.3)
    ]  # fmt: skip
    assert whites[0] > 1500 and whites[1] < whites[0] / 4


def test_a_cup_is_narrower_than_cloth_and_stands_further_off():
    def extent(name, yaw):
        return np.flatnonzero(paint(FLAT, turned(yaw), NATURAL, name)[1][370] > 127)[[0, -1]]

    assert np.ptp(extent("cup-white", 0)) < np.ptp(extent("cloth-black", 0)) - 12
    assert extent("cup-white", 1.5)[1] > extent("cloth-black", 1.5)[1] + 20


@pytest.mark.parametrize("settings", [NATURAL, PAPER])
def test_coverage_sets_the_height_on_the_nose(portrait, face, settings):
    tops = []
    for coverage in "high", "medium", "low":
        _, opacity = paint(portrait, face, settings, coverage=coverage)
        tops.append((opacity[:, round(face.landmarks[28, 0])] > 127).argmax())
        assert at(opacity, face.landmarks[30]) > 250
        assert at(opacity, face.five_points[:2]).max() == 0
    assert (np.diff(tops) >= 4).all()


def test_coverage_takes_a_mix():
    masker = Masker(MaskSettings(coverage="low=1,high=3"))
    counts = Counter(masker.choose(seed).coverage for seed in range(1000))
    assert counts == pytest.approx({"low": 250, "high": 750}, abs=40)
    with pytest.raises(SettingsError, match="coverage must be one of low, medium, high"):
        MaskSettings(coverage="full")


@pytest.mark.parametrize(
    ("name", "change"),
    [
        ("surgical-blue", {"fold_seed": 1}),
        ("surgical-blue", {"size": 1.07}),
        ("surgical-blue", {"tilt": 0.04}),
        ("surgical-blue", {"shade": 1}),
        ("cloth-black", {"emblem": 0}),
        *(("cloth-floral", {f"print_{key}": 0.7}) for key in ("scale", "x", "y")),
        *(("cloth-floral", {f"print_{key}": 40}) for key in ("turn", "hue")),
    ],
)
def test_each_sampled_value_changes_the_mask(name, change):
    (plain, opacity), (other, _) = (
        paint(FLAT, turned(0), NATURAL, name, **c) for c in ({}, change)
    )
    assert cv2.absdiff(plain, other)[opacity > 0].mean() > 2
    (field,) = change
    assert len({getattr(Masker().choose(seed), field) for seed in range(30)}) > 8


def test_a_chosen_colour_has_no_emblem_and_no_print():
    one, other = (
        paint(FLAT, turned(0), NATURAL, name, color="#c02020", emblem=emblem)[0][300:450, 170:350]
        for name, emblem in (("cloth-black", 0), ("cloth-floral", None))
    )
    assert np.array_equal(one, other)
    assert np.median(one, axis=(0, 1)) == pytest.approx((180, 40, 40), abs=35)


@pytest.mark.parametrize("bridge", [True, False])
def test_the_rims_of_glasses_stay_in_front(bridge):
    photo = FLAT.copy()
    for x in 260 - 77, 260 + 77:
        cv2.ellipse(photo, (x, 230), (60, 52), 0, 0, 360, (20, 20, 20), 7)
    if bridge:
        cv2.line(photo, (240, 208), (280, 208), (20, 20, 20), 7)
    pixels, _ = paint(photo, turned(0), NATURAL, "surgical-white", coverage="high")
    assert (pixels[282, [183, 337]].max() < 40) == bridge
    assert pixels[272, 200, 2] > 170  # the mask shows through the lens


def test_a_users_template_turns_with_the_head_and_takes_its_light(tmp_path):
    built_in = find_templates("surgical-blue")["surgical-blue"]
    for suffix in ".png", ".json":
        shutil.copy(built_in.with_suffix(suffix), tmp_path / f"mine{suffix}")
    settings = MaskSettings(tmp_path)
    for yaw in 0, 1.5:
        face = turned(yaw)
        pixels, opacity = paint(FLAT, face, settings, "mine")
        assert at(opacity, face.landmarks[[30, 48, 57]]).min() > 250
        assert not at(opacity, face.landmarks[36:42]).any()
        assert np.median(pixels[opacity == 255], axis=0) == pytest.approx((130, 175, 205), abs=35)
    dimmed = (FLAT * np.linspace(0.1, 1.2, 520)[:, None]).astype(np.uint8)
    level = lightness(paint(dimmed, turned(0), settings, "mine", color="#ccc")[0])[330:400]
    assert level[:, 320:360].mean() > level[:, 160:200].mean() + 10


@pytest.mark.parametrize("scale", [0.3, 1])
def test_the_fabric_has_no_holes(scale):
    masker = Masker(MaskSettings(coverage="low,medium,high", wear="correct=4,below-nose,chin"))
    turns = np.random.default_rng(0).normal(0, (0.6, 0.2), (600, 2))
    for seed in *range(150), 340, 446, 539, 589:  # in the last four, the far side lies close behind
        face = turned(*turns[seed]).transformed(np.eye(2, 3) * scale)
        fabric = masker.paint(FLAT.copy(), face, masker.choose(seed)).opacity > 127
        assert np.array_equal(fabric, binary_fill_holes(fabric)), seed
