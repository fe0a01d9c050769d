"""The kinds of mask: each function models one, as worn."""

import numpy as np
from numpy.random import Generator

from maskgen.gallery.render import details
from maskgen.gallery.render.fields import (
    CENTRE,
    X,
    Y,
    bell,
    beside,
    blur,
    mirrored,
    noise,
    step,
)
from maskgen.gallery.render.surface import Surface

_CHIN = [(176, 460), (254, 514), (336, 530)]


def _rectangle(rng: Generator) -> Surface:
    drop = rng.uniform(-8, 16)
    top = [(336, 68), (300, 77), (258, 99), (200, 115), (125, 130 + drop / 2), (55, 146 + drop)]
    s = Surface(rng, top, [(58, 225), (76, 305)], [(112, 384), *_CHIN], slack=3.5)
    s.drape(nose=rng.uniform(0.8, 1), sharp=30)
    return s


def surgical(rng: Generator) -> Surface:
    """Three plies with three pleats, welded hems and a nose wire."""
    s = _rectangle(rng)
    s.pleats((np.array([0.33, 0.54, 0.75]) + rng.normal(0, 0.018, 3)).tolist(), depth=15)
    s.crumple(2.4)
    s.tension(4, 3, width=8)
    s.hollows(6)
    below, along = beside(s.top, 80)
    details.nose_wire(s, below, along)
    for row in (6, 28):
        details.weld(s, below - row, along)
    s.pale += 0.16 * step(33, 30, below)
    details.weld(s, beside(s.bottom)[0] - 12, s.along)
    for side in s.sides:
        off, along = beside(side, 80)
        band = step(21, 19, off)
        s.relief += band * (1.5 - 0.6 * s.relief)
        s.pale += 0.5 * band
        details.pucker(s, off - 26, along, 1.3, 24)
        for row in (6, 14):
            details.weld(s, off - row, along)
    details.roll_edge(s, 3, ripple=1.1)
    return s


def pleated(rng: Generator) -> Surface:
    """A sewn rectangle of cotton with soft pleats."""
    s = _rectangle(rng)
    s.pleats((np.array([0.37, 0.58, 0.78]) + rng.normal(0, 0.025, 3)).tolist(), 17, soft=1.8)
    s.pale *= 0.1
    s.crumple(3, soft=4)
    s.tension(4, 5)
    s.hollows(8)
    for side in s.sides:
        off, along = beside(side, 90)
        details.pucker(s, off - 14, along, 2.2, 34)
    details.stitch(s, s.edge - 12, s.along)
    details.roll_edge(s, 7, ripple=1.4)
    return s


def cloth(rng: Generator) -> Surface:
    """Two curved panels of fabric, sewn together down the middle."""
    drop = rng.uniform(0, 26)
    top = [(336, 66), (304, 76), (260, 100), (198, 120), (125, 139 + drop / 2), (56, 156 + drop)]
    s = Surface(rng, top, [(61, 240), (76, 300)], [(104, 366), *_CHIN], slack=3.5, corner=5)
    s.drape(nose=0.9, keel=rng.uniform(18, 40), sharp=11)
    s.crumple(2.8, soft=4.5, size=1.2)
    s.tension(5, 6, width=13)
    s.hollows(10)
    s.relief *= 0.35 + 0.65 * step(0, 90, np.abs(s.middle))
    s.relief += 1.8 * bell(s.middle - 6, 7) - 2.6 * bell(s.middle, 2.6)
    s.tone *= 1 - 0.3 * bell(s.middle, 1.4)
    s.slip += 37 * step(-1, 1, s.middle) - 0.16 * np.abs(s.middle) * (2 * s.v - 1)
    details.pucker(s, s.middle, Y + 300 * (s.middle > 0), 0.9, 20)
    details.stitch(s, s.middle - 10, Y, 0.6)
    for side in s.sides:
        off, along = beside(side, 90)
        details.pucker(s, off - 10, along, 2.4, 36)
    if rng.random() < 0.5:
        s.relief += 2.6 * step(17, 13, s.edge)
    details.stitch(s, s.edge - 12, s.along)
    details.roll_edge(s, 7, ripple=1.1)
    return s


def sponge(rng: Generator) -> Surface:
    """One stretched sheet of foam, cut raw and bonded down the middle."""
    top = [(336, 69), (305, 78), (262, 101), (198, 122), (120, 141), (53, 146)]
    bottom = [(98, 356), (168, 448), (252, 507), (336, 526)]
    s = Surface(rng, top, [(57, 220), (72, 290)], bottom, slack=2.5, corner=4)
    s.drape(nose=1.05, keel=rng.uniform(14, 28), sharp=7, chin=1.3)
    s.crumple(1.5, soft=8, size=1.5)
    s.tension(2, 4, width=18)
    s.hollows(7)
    s.relief += 3 * bell(s.middle, 3.6)
    s.tone *= 1 - 0.2 * bell(s.middle, 1.3)
    details.roll_edge(s, 6, ripple=0.5)
    return s


def kn95(rng: Generator) -> Surface:
    """Two stiff panels that fold flat, welded into a beak."""
    top = [(336, 64), (306, 74), (262, 99), (200, 124), (135, 152), (72, 180)]
    bottom = [(101, 358), (172, 450), (262, 512), (336, 538)]
    s = Surface(rng, top, [(71, 240), (82, 300)], bottom, slack=2.8, corner=5)
    s.drape(nose=0.72, keel=rng.uniform(70, 92), sharp=4, chin=0)
    s.crumple(1.9, soft=1.6, size=1.5)
    s.tension(2, 2.5, width=9)
    s.hollows(4)
    s.relief += 5 * bell(s.middle, 4.2)
    details.weld(s, np.abs(s.middle) - 8, Y)
    bow = rng.uniform(-10, 10)
    for line in (
        [(306, 186), (220, 194 + bow), (122, 222)],
        [(306, 392), (226, 376 - bow), (134, 326)],
        [(306, 456), (240, 434 - bow), (158, 376)],
    ):
        details.groove(s, line)
        details.groove(s, mirrored(line))
    s.relief -= 2.5 * step(27, 19, s.edge)
    for row in (7, 16):
        details.weld(s, s.edge - row, s.along)
    s.anchors = [s.at(u, v) for u in (-0.92, 0.92) for v in (0.14, 0.86)]
    details.roll_edge(s, 3, ripple=0.6)
    return s


def cup(rng: Generator) -> Surface:
    """A moulded shell with a flat rim, standing well off the face."""
    top = [(336, 66), (298, 74), (250, 100), (190, 128), (132, 166), (92, 218)]
    bottom = [(112, 380), (172, 460), (254, 515), (336, 531)]
    s = Surface(rng, top, [(81, 272), (89, 328)], bottom, slack=2.2, corner=9)
    s.drape(nose=0.5, sharp=34, chin=0)
    radius = np.square(s.middle / 236) + np.square((Y - 305) / 222)
    shell = blur(step(10, 46, s.edge), 4)
    s.form = 0.62 * s.form + shell * 16 + 92 * np.sqrt(np.logaddexp(0, 7 * (1 - radius)) / 7)
    s.crumple(1.1, soft=3)
    if rng.random() < 0.6:
        arcs = Y - 330 + (Y - 270) * np.square(s.middle / 290)
        ribs = sum(bell(arcs - row, 9) for row in (-112, -62, 92, 134))
        s.relief += 3.4 * ribs * step(1, 0.6, radius) * shell
    else:
        s.relief += 4.5 * step(0.56, 0.44, radius + 0.01 * noise(rng, 80))
    details.pucker(s, s.edge - 26, s.along, 0.9, 11)
    details.weld(s, s.edge - 9, s.along, pitch=8)
    s.anchors = [s.at(u, v) for u in (-0.92, 0.92) for v in (0.12, 0.9)]
    details.roll_edge(s, 4, ripple=0.6)
    return s


def kf94(rng: Generator) -> Surface:
    """A boat of three panels: a stiff band across the mouth, and flaps for nose and chin."""
    top = [(336, 68), (300, 77), (256, 100), (196, 120), (125, 152), (60, 192)]
    bottom = [(90, 330), (160, 442), (250, 510), (336, 528)]
    s = Surface(rng, top, [(63, 240), (73, 285)], bottom, slack=2.6, corner=4)
    s.drape(nose=0.85, sharp=34)
    across = np.minimum(np.abs(s.middle) / 275, 1.2)
    tilt = rng.uniform(-0.02, 0.02) * s.middle
    upper = Y - (rng.uniform(172, 186) + 20 * across**2 + tilt + 1.2 * noise(rng, 90))
    lower = (rng.uniform(396, 412) - 84 * across**2.2 + tilt + 1.2 * noise(rng, 90)) - Y
    band = step(-1.2, 1.2, upper) * step(-1.2, 1.2, lower)
    s.crumple(3.2)
    s.tension(3, 3, width=8)
    s.relief *= 1 - 0.6 * band
    stand = np.clip(1.05 - across**2, 0, 1)
    flat = blur(s.form, 22)
    s.form += band * 0.6 * (flat - s.form) + 0.1 * np.clip(upper, 0, upper + lower) * stand
    s.form += stand * (0.22 * np.minimum(upper, 0) + 0.42 * np.minimum(lower, 0))
    s.relief += 5 * band
    for off in (upper, lower):
        details.weld(s, off - 8, X)
        details.weld(s, off - 52, X, step(0.72, 0.66, across), pitch=12)
        details.pucker(s, off + 8, X, 1.2 * (1 - band), 22)
    below, along = beside(s.top, 80)
    details.nose_wire(s, below, along)
    details.weld(s, s.edge - 7, s.along)
    s.pale *= 0.4
    s.slip += 30 * band
    details.roll_edge(s, 3, ripple=0.8)
    return s


def duckbill(rng: Generator) -> Surface:
    """A soft pouch of two panels that meet in a level seam in front of the mouth."""
    top = [(336, 68), (300, 77), (256, 100), (196, 121), (128, 156), (70, 208)]
    bottom = [(88, 326), (160, 442), (250, 510), (336, 528)]
    s = Surface(rng, top, [(67, 248), (75, 288)], bottom, slack=2.8, corner=5)
    s.drape(nose=0.6, sharp=34, chin=0.3)
    across = np.minimum(np.abs(X - CENTRE) / 272, 1.2)
    below = Y - (352 - 88 * across**2.4 + 2 * noise(rng, 90))
    reach = np.where(below < 0, 270, 150)
    s.form += 95 * np.clip(1 - across**2.6, 0, 1) * (1 - np.hypot(below, 3) / reach)
    s.crumple(3.4, size=1.2)
    s.tension(3, 3.5, width=9)
    s.hollows(6)
    s.relief += 6 * step(-22, -2, below) * step(2, -1, below)
    for row in (6, 15):
        details.weld(s, below + row, X)
    details.pucker(s, below + 24, X, 1.2, 24)
    details.nose_wire(s, *beside(s.top, 80))
    details.weld(s, s.edge - 7, s.along)
    details.roll_edge(s, 3, ripple=0.9)
    return s
