"""The ways to name templates, colours and wear."""

from collections import Counter
from pathlib import Path

import pytest

from maskgen import BuildSettings, Draw, Masker, MaskgenError, MaskSettings, mask_image
from maskgen.masking.draw import opacity_map
from maskgen.recognition.settings import TrainSettings

MINE = Path(__file__).parents[1] / "stored/0.2.0/templates"


@pytest.mark.parametrize(
    ("choice", "names"),
    [
        ("cup", "cup-teal cup-white"),
        ("1,cup", "surgical-blue cup-teal cup-white"),
        (f"2,{MINE}", "surgical-blue cloth-black mine"),
        ([MINE, 1, "duckbill"], "mine surgical-blue duckbill-white"),
    ],
)
def test_counts_shapes_and_folders_add_up(choice, names):
    assert [n for n in Masker(MaskSettings(choice)).names if "valved" not in n] == names.split()


@pytest.mark.parametrize("color", ["Navy=2,f00,own", ["navy", "navy", "red", "own"]])
def test_colours_are_drawn_from_a_list(color):
    masker = Masker(MaskSettings(color=color))
    counts = Counter(masker.choose(seed).color for seed in range(1000))
    assert counts == pytest.approx({"#000080": 500, "#ff0000": 250, None: 250}, abs=50)


def test_a_mask_below_the_nose_sits_at_many_heights(portrait, face):
    masker, column = Masker(), round(face.landmarks[33, 0])
    tops = []
    for shift in -0.08, 0.08:
        draw = Draw("surgical-blue", shift, wear="below-nose")
        covered = opacity_map(portrait.shape, [masker.paint(portrait.copy(), face, draw)])
        tops.append((covered[:, column] > 127).argmax())
    assert face.landmarks[30, 1] < tops[0] <= tops[1] - 4 and tops[1] < face.landmarks[62, 1]


def test_wear_none_draws_nothing_and_is_refused_where_it_would_count_as_masked(portrait, face):
    bare = MaskSettings(wear="none")
    assert (mask_image(portrait, face=face, settings=bare) == portrait).all()
    for kind in BuildSettings, TrainSettings:
        with pytest.raises(MaskgenError, match="--wear none"):
            kind(mask=bare)
