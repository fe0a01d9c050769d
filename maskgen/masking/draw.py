"""Draw one mask on one face, in either look."""

import math
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from maskgen.errors import NoFaceError
from maskgen.faces import Face
from maskgen.images import Image, Points
from maskgen.masking import light
from maskgen.masking.choice import Draw
from maskgen.masking.mesh import Pose, fit_mesh
from maskgen.masking.natural.camera import blur
from maskgen.masking.natural.look import natural_layer
from maskgen.masking.warp import OUTSIDE, Canvas, Layer, edge_blur, enlargement, weigh
from maskgen.settings import MaskSettings
from maskgen.steps import Steps
from maskgen.templates.fabric import Fabric
from maskgen.templates.fan import Fan, Patches
from maskgen.templates.template import Template, parse_color


@dataclass(frozen=True)
class Coverage:
    """The opacity of a drawn mask's fabric, over one box of the photo.

    Attributes:
        box: the rows and the columns.
        opacity: (h, w), from 0 to 255.
    """

    box: tuple[slice, slice]
    opacity: NDArray[np.uint8]


def opacity_map(shape: tuple[int, ...], covered: list[Coverage]) -> NDArray[np.uint8]:
    """Return the opacity of several masks' fabric, over a whole photo."""
    plane = np.zeros(shape[:2], np.uint8)
    for coverage in covered:
        plane[coverage.box] = np.maximum(plane[coverage.box], coverage.opacity)
    return plane


def draw_mask(
    image: Image,
    face: Face,
    mask: Template | Fabric,
    draw: Draw,
    settings: MaskSettings,
    pattern: Image | None = None,
) -> Steps[Coverage]:
    """Draw on `image` in place, and return what the fabric covers.

    A `Template` is drawn in the paper's look, and a `Fabric` in the natural one.
    """
    yield
    if isinstance(mask, Fabric):
        layer = yield from natural_layer(image, face, mask, draw, settings, pattern)
    else:
        layer = yield from _paper_layer(image, face.landmarks, mask, draw, settings, pattern)
    yield
    box, part = layer.canvas.overlap(image.shape)
    if not cv2.hasNonZero(layer.fabric[part]):
        raise NoFaceError(OUTSIDE)
    colors = light.to_grey(layer.colors) if light.is_grey(layer.skin) else layer.colors
    drawn, photo = weigh(colors[part], layer.opacity[part]), weigh(image[box], layer.showing[part])
    image[box] = cv2.add(drawn, photo)
    return Coverage(box, layer.fabric[part])


def _paper_layer(
    image: Image,
    landmarks: Points,
    template: Template,
    draw: Draw,
    settings: MaskSettings,
    pattern: Image | None,
) -> Steps[Layer]:
    """The MLFW paper's steps: fit, warp, lightness, boundary."""
    pose = Pose.of(landmarks)
    yield
    on_face, on_template = (
        Fan(fit_mesh(pose, draw.top_shift, draw.wear)),
        template.fan(draw.mask_shift),
    )
    yield
    edge = edge_blur(settings, pose.unit)
    extent, margin = Patches(on_template, on_face)(template.outline), 3 * edge + 2 + pose.unit / 40
    canvas = Canvas.around(extent, margin, image.shape, enlargement(settings, pose.unit))

    # A mask pulled down to the chin is reduced far more in height than in width.
    in_height = abs(on_template.rays[8] / on_face.rays[8])
    reduction = math.sqrt(in_height * template.unit / pose.unit) / canvas.zoom
    halvings = max(math.floor(math.log2(reduction) + 0.3), 0)
    dye = parse_color(draw.color) if draw.color else pattern
    picture = template.level(halvings) if dye is None else template.dyed(halvings, dye)
    yield
    nodes = canvas.nodes()
    sources = Patches(on_face, on_template)(nodes.first + nodes.step * nodes.grid)
    # Pixel centres keep their places in a halved picture, whose frame then adds one.
    layer = canvas.sample(picture, nodes, (sources + (0.5 + 0.5j)) / 2**halvings + (0.5 + 0.5j))

    yield
    skin = light.sample(image, light.skin_points(landmarks))
    curve = light.tone_curve(float(light.lightness(skin).mean()), settings.alpha)
    colors = cv2.LUT(cv2.cvtColor(layer, cv2.COLOR_RGBA2RGB), curve)
    opacity = blur(cv2.extractChannel(layer, 3), edge)
    return Layer(canvas, colors, opacity, 255 - opacity, opacity, skin)
