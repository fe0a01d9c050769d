"""Draw one mask on one face: fit, warp, lightness, boundary."""

import math
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from maskgen.images import Image, Points
from maskgen.masking import light, natural
from maskgen.masking.camera import Camera, add_grain
from maskgen.masking.landmarks import NOSE_TIP
from maskgen.masking.mesh import Pose, fit_mesh, to_plane
from maskgen.masking.straps import draw_straps, strap_paths
from maskgen.masking.template import Template, parse_color
from maskgen.masking.warp import Canvas, Fan
from maskgen.settings import MaskSettings

LFW_EYE_DISTANCE = 42 / 250
"""As a share of the photo's side. It ties the paper's working size to the size of the face."""


@dataclass(frozen=True)
class Draw:
    """Every value that was sampled for one mask. With the face and the settings, it fixes the pixels."""

    template: str
    face_shift: float = 0
    """How far the point at the top of the face moves down, in eye distances."""
    mask_shift: float = 0
    """The same for the point at the top of the template, which raises the fabric."""
    wear: str = "correct"
    color: str | None = None
    grain_seed: int = 0


@dataclass(frozen=True)
class Coverage:
    """The opacity of a drawn mask's fabric, over one box of the photo."""

    box: tuple[slice, slice]
    opacity: NDArray[np.uint8]


def draw_mask(
    image: Image,
    landmarks: Points,
    template: Template,
    draw: Draw,
    settings: MaskSettings,
    pattern: Image | None = None,
) -> Coverage | None:
    """Draw on `image` in place. Return what the mask covers, or None if it misses the photo."""
    is_natural = settings.look == "natural"
    pose = Pose.of(landmarks)
    on_face = Fan(fit_mesh(pose, draw.face_shift, draw.wear, snug=is_natural))
    on_template = template.fan(draw.mask_shift)
    enlargement = settings.work_size * LFW_EYE_DISTANCE / pose.unit
    sigma = _kernel_sigma(settings.blur) / enlargement

    extent = on_template.map(template.outline, on_face)
    margin = 3 * sigma + 2 + pose.unit / 40
    straps = template.straps if is_natural else None
    if straps:
        anchors = on_template.map(to_plane(straps.anchors), on_face)
        paths = strap_paths(pose, anchors, straps.kind)
        extent = np.concatenate([extent, paths.ravel()])
    if is_natural:  # room for the shadow on the neck
        extent = np.concatenate([extent, extent + 0.13j * pose.axis])
    canvas = Canvas.around(extent, margin, image.shape, min(max(round(enlargement), 1), 8))
    if canvas is None:
        return None

    sources = on_face.map(canvas.nodes(), on_template)
    if is_natural:
        tip = to_plane(landmarks)[NOSE_TIP : NOSE_TIP + 1]
        nose = complex(on_face.map(tip, on_template)[0]) if draw.wear == "correct" else None
        surface = natural.Surface.bulged(sources, on_template, nose)
        sources = surface.sources
    halvings = max(round(math.log2(template.unit / (pose.unit * canvas.zoom))), 0)
    dye = parse_color(draw.color) if draw.color else pattern
    picture = template.level(halvings) if dye is None else template.dyed(halvings, dye)
    layer = canvas.sample(picture, (sources + (0.5 + 0.5j)) / 2**halvings + (0.5 + 0.5j))
    layer = canvas.reduce(layer)
    colors, opacity = cv2.cvtColor(layer, cv2.COLOR_RGBA2RGB), cv2.extractChannel(layer, 3)

    skin = light.sample_skin(image, landmarks)
    skin_lightness = light.lightness(skin)
    if is_natural:
        camera = Camera.of(image, landmarks, pose.unit)
        # Below the paper's look, the edge is as sharp as the photo's own edges.
        fabric = opacity = _blur(
            opacity, math.hypot(camera.blur, min(sigma, 0.2 * settings.blur) / 2)
        )
        colors = _blur(colors, camera.blur)
        if straps:
            width = straps.width * pose.unit / template.unit
            cords = _blur(draw_straps(canvas, paths, width), camera.blur)
            colors.reshape(-1, 3)[np.flatnonzero(cords > opacity)] = straps.color
            opacity = cv2.max(opacity, cords)
        face_lightness = natural.face_lightness(skin_lightness, camera)
    else:
        fabric = opacity = _blur(opacity, sigma)
        face_lightness = float(skin_lightness.mean())
    colors = cv2.LUT(colors, light.tone_curve(face_lightness, settings.alpha))

    showing = 255 - opacity
    if is_natural:
        side = natural.side_light(skin_lightness)
        colors = cv2.transform(colors, natural.color_cast(skin, camera))
        colors = natural.shade(colors, surface, side, canvas)
        colors = add_grain(colors, camera.grain, draw.grain_seed)
        unshaded = natural.contact_shadow(opacity, surface, side, pose.axis, canvas)
        showing = cv2.multiply(showing, unshaded, scale=1 / 255)
    if light.is_grey(skin):
        colors = light.to_grey(colors)

    box, part = canvas.overlap(image.shape)
    image[box] = cv2.add(_weigh(colors[part], opacity[part]), _weigh(image[box], showing[part]))
    return Coverage(box, fabric[part])


def _kernel_sigma(size: int) -> float:
    """The deviation that OpenCV gives a Gaussian kernel of this size."""
    return 0.3 * ((size - 1) / 2 - 1) + 0.8 if size > 1 else 0


def _blur(picture: NDArray[np.uint8], sigma: float) -> NDArray[np.uint8]:
    if sigma < 0.3:
        return picture
    size = 2 * math.ceil(2.5 * sigma - 0.5) + 1
    return cv2.GaussianBlur(picture, (size, size), sigma, borderType=cv2.BORDER_REPLICATE)


def _weigh(colors: Image, weights: NDArray[np.uint8]) -> Image:
    return cv2.multiply(colors, cv2.cvtColor(weights, cv2.COLOR_GRAY2RGB), scale=1 / 255)
