"""The drawing engine, against a literal version of the paper's steps and against its geometry."""

from dataclasses import replace

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from skimage import color, draw, filters, transform

from maskgen import Face, Masker, MaskSettings, NoFaceError
from maskgen.faces.landmarks import MEAN_FACE
from maskgen.images import to_plane
from maskgen.masking import light
from maskgen.masking.choice import Draw
from maskgen.masking.draw import draw_mask
from maskgen.masking.mesh import Pose, fit_mesh
from maskgen.steps import run_alone
from maskgen.templates import load_templates
from maskgen.templates.fan import Fan, Patches
from maskgen.templates.template import Template

PAPER = MaskSettings(look="paper")
POINTS = [28, *range(1, 16)]


def lightness(pixels):
    return color.rgb2lab(pixels)[..., 0]


def paint(image, face, settings, name="surgical-blue", **values):
    """Return the masked picture, and the fabric's opacity over all of it."""
    pixels, opacity = image.copy(), np.zeros(image.shape[:2], np.uint8)
    covered = Masker(settings).paint(pixels, face, Draw(name, **values))
    opacity[covered.box] = covered.opacity
    return pixels, opacity


def literal(image, landmarks, template, alpha, zoom):
    """Section 2.1 of the MLFW paper on the whole picture, one triangle at a time."""
    large = transform.rescale(image / 255, zoom, order=3, channel_axis=2)
    target = (landmarks[POINTS] + 0.5) * zoom - 0.5
    rgba = template.pixels / 255
    weighted = np.dstack([rgba[..., :3] * rgba[..., 3:], rgba[..., 3]])
    weighted = filters.gaussian(weighted, 0.8, channel_axis=2)
    layer, fan = np.zeros((*large.shape[:2], 4)), np.zeros(large.shape[:2], bool)
    for i in range(1, 15):
        corners = [0, i, i + 1]
        affine = transform.estimate_transform("affine", target[corners], template.points[corners])
        wedge = target[0] + (target[corners] - target[0]) * 1.5
        patch = draw.polygon2mask(fan.shape, wedge[:, ::-1])
        layer[patch] = transform.warp(weighted, affine, output_shape=fan.shape)[patch]
        fan |= patch
    opacity = layer[..., 3:]
    lab = color.rgb2lab(np.clip(layer[..., :3] / np.maximum(opacity, 1e-6), 0, 1))
    x, y = light.skin_points(landmarks).reshape(-1, 2).round().astype(int).T
    lab *= 1 + alpha * (lightness(image)[y, x].mean() / light.USUAL_LIGHTNESS - 1)
    blended = large * (1 - opacity) + color.lab2rgb(lab) * opacity
    edge = filters.gaussian(opacity[..., 0], 1.1)
    boundary = (edge > 0.02) & (edge < 0.98)
    blended[boundary] = filters.gaussian(blended, 1.1, channel_axis=2)[boundary]
    small = transform.downscale_local_mean(blended, (zoom, zoom, 1)) * 255
    return small, transform.downscale_local_mean(filters.gaussian(fan, 2), zoom) > 0.99


@pytest.fixture(scope="module")
def small(portrait, face):
    """The portrait, a little dark, with the face at LFW's size."""
    scale = 42 / Pose.of(face.landmarks).unit
    matrix = np.array([[scale, 0, -130], [0, scale, -30]])
    return cv2.warpAffine((portrait * 0.6).astype(np.uint8), matrix, (170, 170)), face.transformed(
        matrix
    )


@pytest.mark.parametrize("name", ["surgical-blue", "kn95-white", "cloth-camouflage"])
@pytest.mark.parametrize("alpha", [0, 0.6])
def test_the_fast_path_matches_the_literal_steps(small, name, alpha):
    image, face = small
    (template,) = load_templates(name)
    slow, fan = literal(image, face.landmarks, template, alpha, zoom=2)
    fast, opacity = paint(image, face, replace(PAPER, alpha=alpha), name)
    errors = np.abs(fast - slow).mean(axis=2)[fan & (opacity > 0)]
    assert errors.size > 3000
    assert errors.mean() < 2.2
    assert np.percentile(errors, 99) < 14


@st.composite
def posed_faces(draw_value):
    """The mean face given depth, then turned, nodded, rolled, scaled and jittered."""
    yaw, pitch = draw_value(st.floats(-1.1, 1.1)), draw_value(st.floats(-0.5, 0.5))
    roll, scale = draw_value(st.floats(-3.1, 3.1)), draw_value(st.floats(0.5, 8))
    x, y = (MEAN_FACE - (56, 70)).T
    z = 40 * np.sqrt(np.clip(1 - (x / 42) ** 2, 0, 1))
    z[27:36] += [2, 6, 10, 15, 4, 6, 8, 6, 4]
    turned = x * np.cos(yaw) + z * np.sin(yaw) + 1j * (y * np.cos(pitch) + z * np.sin(pitch))
    noise = np.random.default_rng(draw_value(st.integers(0, 99))).normal(0, 0.6, (68, 2))
    points = (turned + to_plane(noise)) * scale * np.exp(1j * roll) + 400 + 400j
    return np.column_stack([points.real, points.imag])


def inside(polygon, point):
    corners = np.column_stack([polygon.real, polygon.imag]).astype(np.float32)
    return cv2.pointPolygonTest(corners, tuple(map(float, point)), False) > 0


@given(
    posed_faces(),
    st.floats(-0.3, 0.3),
    st.sampled_from(["correct", "below-nose", "chin"]),
)
def test_no_patch_flips(landmarks, shift, wear):
    mesh = fit_mesh(Pose.of(landmarks), shift, wear)
    rays = mesh[1:] - mesh[0]
    assert ((rays[:-1] * rays[1:].conj()).imag > 0).all()


@given(posed_faces(), st.floats(-0.08, 0.08))
def test_the_mesh_holds_nose_and_mouth_and_not_the_eyes(landmarks, shift):
    mesh = fit_mesh(Pose.of(landmarks), shift)
    assert all(inside(mesh, landmarks[i]) for i in (30, 48, 51, 54, 57))
    upright = Pose.of(landmarks).points.real
    for side, eye in ((-1, slice(36, 42)), (1, slice(42, 48))):
        behind_the_nose = side * upright[eye].mean() < side * upright[30]
        assert behind_the_nose or not inside(mesh, landmarks[eye].mean(axis=0))


def test_a_frontal_face_keeps_the_papers_points():
    assert fit_mesh(Pose.of(MEAN_FACE)) == pytest.approx(to_plane(MEAN_FACE[POINTS]), abs=1e-6)


@given(posed_faces())
def test_each_patch_is_the_affine_map_of_its_corners(landmarks):
    source, target = fit_mesh(Pose.of(landmarks)), to_plane(MEAN_FACE[POINTS])
    weights = np.random.default_rng(0).dirichlet(np.ones(3), 20)
    for i in range(1, 15):
        mix = np.vstack([weights, np.eye(3)])
        mapped = Patches(Fan(source), Fan(target))(mix @ source[[0, i, i + 1]])
        assert mapped == pytest.approx(mix @ target[[0, i, i + 1]], abs=0.01)


@pytest.mark.parametrize("hidden", [0, 255])
@pytest.mark.parametrize("scale", [0.5, 1, 4])
def test_no_seam_and_no_fringe(hidden, scale):
    """A plain mask on a photo of its own colour is invisible, whatever its clear pixels hold."""
    (model,) = load_templates(1)
    pixels = model.pixels.copy()
    pixels[..., :3] = np.where(pixels[..., 3:] > 0, (90, 140, 190), hidden)
    photo = np.full((int(140 * scale), int(112 * scale), 3), (90, 140, 190), np.uint8)
    masked = photo.copy()
    plain, settings = Template("plain", pixels, model.points), replace(PAPER, alpha=0, blur=9)
    covered = run_alone(
        draw_mask(masked, Face((0, 0, 1, 1), MEAN_FACE * scale), plain, Draw("plain"), settings)
    )
    assert covered.opacity.max() == 255
    assert np.abs(masked.astype(int) - photo).max() <= 2


@pytest.mark.parametrize("look", ["paper", "natural"])
def test_the_edge_is_smooth_and_the_rest_is_untouched(portrait, face, look):
    masked, opacity = paint(portrait, face, MaskSettings(look=look))
    assert np.abs(np.diff(opacity.astype(int), axis=0)).max() < 200
    assert not opacity[[0, -1]].any()
    far = cv2.distanceTransform((opacity == 0).view(np.uint8), cv2.DIST_L2, 3) > 30
    assert (masked[far] == portrait[far]).all()


def test_the_boundary_widens_with_blur_and_scales_with_the_face(portrait, face):
    def width(blur, scale=1, work_size=500):
        large = cv2.resize(portrait, None, fx=scale, fy=scale)
        settings = replace(PAPER, blur=blur, work_size=work_size)
        _, opacity = paint(large, face.transformed(np.eye(2, 3) * scale), settings)
        return ((opacity > 25) & (opacity < 230)).sum() / scale**2

    assert width(0) < width(5) < width(15) < width(15, work_size=250)
    assert width(15, scale=4) == pytest.approx(width(15), rel=0.15)


@pytest.mark.parametrize("look", ["paper", "natural"])
@pytest.mark.parametrize(("exposure", "direction"), [(0.35, -1), (1.2, 1)])
def test_a_larger_alpha_follows_the_face(portrait, face, look, exposure, direction):
    photo = cv2.convertScaleAbs(portrait, alpha=exposure)
    results = [paint(photo, face, MaskSettings(look=look, alpha=a)) for a in (0, 0.5, 1)]
    levels = [lightness(pixels)[opacity == 255].mean() for pixels, opacity in results]
    assert (np.diff(levels) * direction > 1).all()


def test_alpha_zero_leaves_the_template_as_drawn(portrait, face):
    settings = replace(PAPER, alpha=0)
    (bright, opacity), (dark, _) = (paint(p, face, settings) for p in (portrait, portrait // 3))
    assert (bright == dark)[opacity == 255].all()


@pytest.mark.parametrize("look", ["paper", "natural"])
def test_the_background_and_the_hidden_mouth_have_no_say(portrait, face, look):
    head = np.zeros(portrait.shape[:2], np.uint8)
    cv2.fillConvexPoly(head, cv2.convexHull(face.landmarks.astype(np.int32)), 1)
    changed = np.where(head[..., None], portrait, np.uint8(255))
    cv2.fillConvexPoly(
        changed,
        cv2.convexHull(face.landmarks[[31, 35, *range(48, 60)]].astype(np.int32)),
        (0, 255, 0),
    )
    (one, opacity), (other, _) = (
        paint(p, face, MaskSettings(look=look)) for p in (portrait, changed)
    )
    assert np.abs(one.astype(int) - other)[opacity == 255].mean() < 0.5


@pytest.mark.parametrize("look", ["paper", "natural"])
@pytest.mark.parametrize("exposure", [0.8, 1])
def test_black_stays_black_and_white_stays_white(portrait, face, look, exposure):
    photo = cv2.convertScaleAbs(portrait, alpha=exposure)
    for name, low, high in (("cloth-black", 0, 27), ("kn95-white", 72, 97)):
        pixels, opacity = paint(photo, face, MaskSettings(look=look), name)
        assert low < np.median(lightness(pixels)[opacity == 255]) < high


@pytest.mark.parametrize(("field", "direction"), [("face_shift", 1), ("mask_shift", -1)])
def test_each_perturbation_moves_the_top_edge(portrait, face, field, direction):
    tops = [
        paint(portrait, face, PAPER, **{field: shift})[1][:, round(face.landmarks[28, 0])].argmax()
        for shift in (-0.1, 0, 0.1)
    ]
    assert (np.diff(tops) * direction >= 2).all()


@pytest.mark.parametrize("look", ["paper", "natural"])
@given(seed=st.integers(0, 10**6))
def test_any_landmarks_give_a_mask_or_a_clear_refusal(portrait, look, seed):
    rng = np.random.default_rng(seed)
    points = MEAN_FACE * rng.uniform(0.05, 4) + rng.normal(0, rng.uniform(0, 40), (68, 2))
    face = Face((0, 0, 1, 1), points + rng.uniform(-150, 150, 2))
    masker = Masker(MaskSettings(templates=3, look=look, wear="correct,below-nose,chin"))
    with np.errstate(all="raise", under="ignore"):
        try:
            assert masker.draw(portrait[:200, :200], face, masker.choose(seed)).shape == (
                200,
                200,
                3,
            )
        except NoFaceError as error:
            assert "outside" in str(error) or "coincide" in str(error)
