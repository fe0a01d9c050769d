"""Draw one mask on one face: fit, warp, lightness, boundary."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from maskgen.errors import NoFaceError
from maskgen.faces.landmarks import NOSE_TIP
from maskgen.images import Image, Plane, Points, to_plane
from maskgen.masking import light, natural
from maskgen.masking.camera import Camera, add_grain
from maskgen.masking.mesh import Pose, fit_mesh
from maskgen.masking.straps import draw_straps, lay_under, strap_paths
from maskgen.masking.warp import OUTSIDE, Canvas, Patches
from maskgen.settings import MaskSettings
from maskgen.templates.fan import Fan
from maskgen.templates.template import Template, parse_color

LFW_EYE_DISTANCE = 42 / 250
"""As a share of the photo's side. It ties the paper's working size to the size of the face."""

_SHARP_FACE = 80  # the eye distance, in pixels, from which the natural edge widens no more
_WARP_VARIANCE = 0.2  # the blur that interpolation has already added, in square pixels


@dataclass(frozen=True)
class Draw:
    """Every value sampled for one mask. With the face and the settings, it fixes the pixels.

    Attributes:
        template: the template's name.
        face_shift: how far the point at the top of the face moves down, in eye distances.
        mask_shift: the same for the point at the top of the template, which raises the fabric.
        wear: "correct", "below-nose" or "chin".
        color: "#rrggbb", or None for the template's own.
        grain_seed: fixes the noise of the natural look.
    """

    template: str
    face_shift: float = 0
    mask_shift: float = 0
    wear: str = "correct"
    color: str | None = None
    grain_seed: int = 0


@dataclass(frozen=True)
class Coverage:
    """The opacity of a drawn mask's fabric, over one box of the photo.

    Attributes:
        box: the rows and the columns.
        opacity: (h, w), from 0 to 255.
    """

    box: tuple[slice, slice]
    opacity: NDArray[np.uint8]


class _Fit:
    """One template, fitted to one face."""

    def __init__(
        self,
        landmarks: Points,
        template: Template,
        draw: Draw,
        settings: MaskSettings,
        pattern: Image | None,
    ) -> None:
        self.landmarks, self.template, self.draw = landmarks, template, draw
        self.dye = parse_color(draw.color) if draw.color else pattern
        self.pose = Pose.of(landmarks)
        snug = settings.look == "natural"
        self.on_face = Fan(fit_mesh(self.pose, draw.face_shift, draw.wear, snug))
        self.on_template = template.fan(draw.mask_shift)
        self.to_photo = Patches(self.on_template, self.on_face)
        self.to_template = Patches(self.on_face, self.on_template)
        self.enlargement = settings.work_size * LFW_EYE_DISTANCE / self.pose.unit
        self.edge_sigma = _kernel_sigma(settings.blur) / self.enlargement

    def warp(self, canvas: Canvas, sources: Plane) -> tuple[Image, NDArray[np.uint8]]:
        """Return the mask's colours and opacity over the canvas."""
        # A mask pulled down to the chin is reduced far more in height than in width.
        in_height = abs(self.on_template.rays[8] / self.on_face.rays[8])
        reduction = math.sqrt(in_height * self.template.unit / self.pose.unit) / canvas.zoom
        halvings = max(math.floor(math.log2(reduction) + 0.3), 0)
        if self.dye is None:
            picture = self.template.level(halvings)
        else:
            picture = self.template.dyed(halvings, self.dye)
        # Pixel centres keep their places in a halved picture, whose frame then adds one.
        layer = canvas.sample(picture, (sources + (0.5 + 0.5j)) / 2**halvings + (0.5 + 0.5j))
        return cv2.cvtColor(layer, cv2.COLOR_RGBA2RGB), cv2.extractChannel(layer, 3)


class _Layer(NamedTuple):
    canvas: Canvas
    colors: Image
    opacity: NDArray[np.uint8]
    showing: NDArray[np.uint8]
    """How much of the photo is left."""
    fabric: NDArray[np.uint8]
    """The opacity without straps."""


def draw_mask(
    image: Image,
    landmarks: Points,
    template: Template,
    draw: Draw,
    settings: MaskSettings,
    pattern: Image | None = None,
) -> Coverage:
    """Draw on `image` in place, and return what the fabric covers."""
    fit = _Fit(landmarks, template, draw, settings, pattern)
    skin = light.sample(image, light.skin_points(landmarks))
    layer = (_natural if settings.look == "natural" else _paper)(image, fit, skin, settings)
    box, part = layer.canvas.overlap(image.shape)
    if not cv2.hasNonZero(layer.fabric[part]):
        raise NoFaceError(OUTSIDE)
    colors = light.to_grey(layer.colors) if light.is_grey(skin) else layer.colors
    mask, photo = _weigh(colors[part], layer.opacity[part]), _weigh(image[box], layer.showing[part])
    image[box] = cv2.add(mask, photo)
    return Coverage(box, layer.fabric[part])


def _paper(image: Image, fit: _Fit, skin: NDArray[np.uint8], settings: MaskSettings) -> _Layer:
    extent = fit.to_photo(fit.template.outline)
    margin = 3 * fit.edge_sigma + 2 + fit.pose.unit / 40
    canvas = Canvas.around(extent, margin, image.shape, fit.enlargement)
    colors, opacity = fit.warp(canvas, fit.to_template(canvas.nodes()))
    curve = light.tone_curve(float(light.lightness(skin).mean()), settings.alpha)
    opacity = _blur(opacity, fit.edge_sigma)
    return _Layer(canvas, cv2.LUT(colors, curve), opacity, 255 - opacity, opacity)


def _natural(image: Image, fit: _Fit, skin: NDArray[np.uint8], settings: MaskSettings) -> _Layer:
    pose, template, straps = fit.pose, fit.template, fit.template.straps
    camera = Camera.of(image, fit.landmarks, pose.unit)
    # The boundary blur hides a seam. On a large, sharp face it would itself give the mask away.
    softness = fit.edge_sigma / max(pose.unit / _SHARP_FACE, 1)
    edge_sigma = math.hypot(camera.blur, softness / 2)

    outline = fit.to_photo(template.outline)
    extent = [outline, outline + 0.13j * pose.axis]  # with room for the shadow on the neck
    if straps:
        paths = strap_paths(pose, fit.to_photo(to_plane(straps.anchors)), straps.kind)
        extent.append(paths.ravel())
    margin = 2 * edge_sigma + 2 + pose.unit / 30
    # The camera's blur smooths the edge too, so half the enlargement is enough.
    canvas = Canvas.around(np.concatenate(extent), margin, image.shape, fit.enlargement / 2)

    nose = None
    if fit.draw.wear == "correct":
        nose = complex(fit.to_template(to_plane(fit.landmarks[NOSE_TIP, None]))[0])
    surface = natural.Surface.bulged(fit.to_template(canvas.nodes()), fit.on_template, nose)

    colors, opacity = fit.warp(canvas, surface.sources)
    colors = _blur(colors, math.sqrt(max(camera.blur**2 - _WARP_VARIANCE, 0)))
    fabric = opacity = _blur(opacity, edge_sigma)

    if straps:
        cords = draw_straps(canvas, paths, straps.width * pose.unit / template.unit)
        opacity = lay_under(colors, fabric, _blur(cords, camera.blur), straps.color)

    lightness = light.lightness(skin)
    curve = light.tone_curve(natural.face_lightness(lightness, camera), settings.alpha)
    colors = cv2.transform(cv2.LUT(colors, curve), natural.color_cast(skin, camera))
    side = natural.side_light(lightness)
    colors = natural.shade(colors, surface, side, canvas)

    colors = add_grain(colors, camera.grain, fit.draw.grain_seed)
    unshaded = natural.contact_shadow(opacity, surface, side, pose.axis, canvas)
    showing = cv2.multiply(255 - opacity, unshaded, scale=1 / 255)
    return _Layer(canvas, colors, opacity, showing, fabric)


def _kernel_sigma(size: int) -> float:
    """The deviation that OpenCV gives a Gaussian kernel of this size."""
    return 0.3 * ((size - 1) / 2 - 1) + 0.8 if size > 1 else 0


def _blur(picture: NDArray[np.uint8], sigma: float) -> NDArray[np.uint8]:
    if sigma < 0.3:
        return picture
    size = 2 * math.ceil(2.2 * sigma - 0.5) + 1
    return cv2.GaussianBlur(picture, (size, size), sigma, borderType=cv2.BORDER_REPLICATE)


def _weigh(colors: Image, weights: NDArray[np.uint8]) -> Image:
    return cv2.multiply(colors, cv2.cvtColor(weights, cv2.COLOR_GRAY2RGB), scale=1 / 255)
