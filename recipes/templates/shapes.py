"""The kinds of mask: each function models one, as worn."""

import numpy as np
from numpy.random import Generator

from recipes.templates import details
from recipes.templates.fields import (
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
from recipes.templates.surface import Surface

_CHIN = [(172, 463), (254, 514), (336, 530)]


def rectangle(rng: Generator) -> Surface:
    """A plain rectangle of fabric, pulled over nose and chin."""
    drop = rng.uniform(-8, 16)
    top = [(336, 70), (298, 77), (256, 96), (200, 110), (125, 122 + drop / 2), (55, 138 + drop)]
    s = Surface(rng, top, [(58, 225), (74, 305)], [(108, 384), *_CHIN], slack=3.5)
    s.drape(nose=rng.uniform(0.8, 1), sharp=30)
    return s


def surgical(rng: Generator) -> Surface:
    """Three plies with three pleats, welded hems and a nose wire."""
    s = rectangle(rng)
    s.pleats((np.array([0.34, 0.56, 0.77]) + rng.normal(0, 0.025, 3)).tolist(), depth=21)
    s.crumple(3.3, soft=1.1)
    s.tension(5, 4.2, width=8)
    s.hollows(8)
    s.tuck(5)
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
    s = rectangle(rng)
    s.pleats((np.array([0.37, 0.58, 0.78]) + rng.normal(0, 0.025, 3)).tolist(), 19, soft=1.8)
    s.pale *= 0.1
    s.crumple(3, soft=4)
    s.tension(4, 7)
    s.hollows(8)
    s.tuck(7)
    for side in s.sides:
        off, along = beside(side, 90)
        details.pucker(s, off - 14, along, 2.2, 34)
    details.stitch(s, s.edge - 12, s.along)
    details.roll_edge(s, 7, ripple=1.4)
    return s


def cloth(rng: Generator) -> Surface:
    """Two curved panels of fabric, sewn together down the middle."""
    drop = rng.uniform(0, 26)
    top = [(336, 68), (302, 76), (258, 97), (198, 114), (125, 128 + drop / 2), (56, 144 + drop)]
    s = Surface(rng, top, [(60, 240), (73, 300)], [(99, 368), *_CHIN], slack=3.5, corner=5)
    s.drape(nose=0.9, keel=rng.uniform(25, 55), sharp=11)
    s.crumple(3.6, soft=4.5, size=1.2)
    s.tension(3, 11, width=19)
    s.tension(3, 3, width=8)
    s.hollows(15)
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
    top = [(336, 70), (303, 77), (260, 98), (198, 116), (120, 132), (53, 138)]
    bottom = [(85, 332), (164, 450), (252, 510), (336, 527)]
    s = Surface(rng, top, [(78, 196), (90, 268)], bottom, slack=2.5, corner=4)
    s.drape(nose=1.1, keel=rng.uniform(85, 110), sharp=6, chin=1.3)
    s.crumple(2.2, soft=8, size=1.5)
    s.tension(2, 8, width=24)
    s.tuck(3)
    s.hollows(10)
    s.relief += 5.5 * bell(s.middle, 5.5)
    s.tone *= 1 - 0.35 * bell(s.middle, 1.8)
    details.roll_edge(s, 9, ripple=0.5)
    return s


def kn95(rng: Generator) -> Surface:
    """Two stiff panels that fold flat, welded into a beak."""
    top = [(336, 66), (304, 74), (260, 94), (200, 113), (132, 136), (66, 160)]
    bottom = [(95, 360), (166, 455), (260, 514), (336, 538)]
    s = Surface(rng, top, [(66, 230), (78, 300)], bottom, slack=2.8, corner=5)
    s.drape(nose=0.72, keel=rng.uniform(95, 120), sharp=4, chin=0)
    s.crumple(3, soft=1.6, size=1.5)
    s.tension(2, 4, width=12)
    s.hollows(7)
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
    top = [(336, 68), (296, 75), (250, 97), (190, 118), (128, 148), (84, 200)]
    bottom = [(106, 384), (168, 463), (254, 516), (336, 531)]
    s = Surface(rng, top, [(72, 262), (82, 326)], bottom, slack=1.4, corner=14)
    s.drape(nose=0.5, sharp=34, chin=0)
    radius = np.square(s.middle / 242) + np.square((Y - 305) / 222)
    shell = blur(step(10, 46, s.edge), 4)
    s.form = 0.62 * s.form + shell * 22 + 60 * np.sqrt(np.logaddexp(0, 7 * (1 - radius)) / 7)
    s.form += shell * 75 * (1 - np.sqrt(radius + 0.06))
    s.form += 20 * bell(s.middle, 30 + 0.3 * Y) * step(330, 120, Y)
    s.crumple(2.4, soft=3)
    s.hollows(4)
    arcs = Y - 330 + (Y - 300) * np.square(s.middle / rng.uniform(230, 330))
    rows = np.array([-128, -72, 100, 142]) + rng.uniform(-10, 10, 4)
    ribs = sum(bell(arcs - row, 10) for row in rows.tolist())
    s.relief += rng.uniform(5, 7) * ribs * step(1, 0.6, radius) * shell
    details.pucker(s, s.edge - 26, s.along, 0.9, 11)
    s.tone *= 1 - 0.22 * bell(s.edge - 19, 5)
    details.weld(s, s.edge - 9, s.along, pitch=8)
    s.anchors = [s.at(u, v) for u in (-0.92, 0.92) for v in (0.12, 0.9)]
    details.roll_edge(s, 4, ripple=0.6)
    return s


def kf94(rng: Generator) -> Surface:
    """A boat of three panels: a stiff band across the mouth, and flaps for nose and chin."""
    top = [(336, 70), (298, 77), (254, 96), (196, 112), (122, 138), (58, 176)]
    bottom = [(80, 330), (154, 446), (250, 510), (336, 528)]
    s = Surface(rng, top, [(60, 232), (68, 285)], bottom, slack=2.6, corner=4)
    s.drape(nose=0.85, sharp=34)
    across = np.minimum(np.abs(s.middle) / 275, 1.2)
    tilt = rng.uniform(-0.02, 0.02) * s.middle
    upper = Y - (rng.uniform(186, 198) - 12 * across**2 + tilt + 1.2 * noise(rng, 90))
    lower = (rng.uniform(380, 394) - 66 * across**2.2 + tilt + 1.2 * noise(rng, 90)) - Y
    band = step(-1.2, 1.2, upper) * step(-1.2, 1.2, lower)
    s.crumple(4)
    s.tension(3, 4, width=9)
    s.tuck(5)
    s.relief *= 1 - 0.4 * band
    stand = np.clip(1.05 - across**2, 0, 1)
    flat = blur(s.form, 22)
    s.form += band * 0.6 * (flat - s.form) + 0.03 * np.clip(upper, 0, upper + lower) * stand
    s.form += stand * (0.22 * np.minimum(upper, 0) + 0.42 * np.minimum(lower, 0))
    s.relief += 8 * band
    s.tone *= 1 - 0.3 * bell(upper + 3, 4)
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
    top = [(336, 70), (298, 77), (254, 96), (196, 114), (124, 144), (66, 196)]
    bottom = [(80, 326), (154, 446), (250, 510), (336, 528)]
    s = Surface(rng, top, [(65, 248), (72, 288)], bottom, slack=2.8, corner=5)
    s.drape(nose=0.6, sharp=34, chin=0.3)
    across = np.minimum(np.abs(X - CENTRE) / 272, 1.2)
    below = Y - (352 - 88 * across**2.4 + 2 * noise(rng, 90))
    reach = np.where(below < 0, 270, 150)
    s.form += 75 * np.clip(1 - across**2.6, 0, 1) * (1 - np.hypot(below, 3) / reach)
    s.crumple(4.5, size=1.2)
    s.tension(3, 3.5, width=9)
    s.hollows(6)
    s.tuck(6)
    s.relief += 6 * step(-22, -2, below) * step(2, -1, below)
    for row in (6, 15):
        details.weld(s, below + row, X)
    details.pucker(s, below + 24, X, 1.2, 24)
    details.nose_wire(s, *beside(s.top, 80))
    details.weld(s, s.edge - 7, s.along)
    details.roll_edge(s, 3, ripple=0.9)
    return s
