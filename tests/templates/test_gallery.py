"""The built-in templates, their renderer, and the commands that show them."""

import subprocess
import sys

import cv2
import numpy as np
import pytest
from skimage.color import rgb2lab
from skimage.measure import points_in_poly

from maskgen.images import read_image
from maskgen.templates import find_templates, load_template, load_templates
from maskgen.templates.check import find_fault
from maskgen.templates.load import BUILT_IN
from maskgen.templates.points_file import points_file
from recipes.templates import fields
from recipes.templates.catalogue import DESIGNS
from recipes.templates.compose import render
from recipes.templates.flat import flat_surface


@pytest.fixture(scope="module")
def gallery():
    return {template.name: template for template in load_templates(31)}


def assert_same_picture(made, stored):
    """Allow one step of the stored levels, which is two, for another processor's rounding."""
    gap = cv2.absdiff(made, stored)
    assert gap.mean() < 0.05
    assert (gap > 2).mean() < 1e-4  # a pixel midway between two seams may go to either


@pytest.mark.parametrize("design", DESIGNS, ids=lambda design: design.name)
def test_the_renderer_reproduces_the_committed_files(design, gallery):
    made, stored = render(design), gallery[design.name]
    assert find_fault(stored) is None
    assert_same_picture(made.pixels, stored.pixels)
    assert_same_picture(made.shading(), stored.shading())
    notes = find_templates(design.name)[design.name].with_suffix(".json")
    assert points_file(made).decode() == notes.read_text()


def test_the_renderer_reproduces_the_surface_for_flat_masks():
    with np.load(BUILT_IN / "flat.npz") as stored:
        for name, made in flat_surface().items():
            assert np.abs(made - stored[name].astype(float)).mean() < 1e-3 * made.max()


def test_the_renderer_runs_as_a_command(tmp_path, gallery):
    command = [sys.executable, "-m", "recipes.templates", tmp_path, "cup-teal"]
    subprocess.run(command, check=True, cwd=BUILT_IN.parent)
    made = load_template(tmp_path / "04-cup-teal.png")
    assert_same_picture(made.pixels, gallery["cup-teal"].pixels)
    assert_same_picture(made.shading(), gallery["cup-teal"].shading())


def test_there_are_31_and_the_first_few_vary(gallery):
    assert list(gallery) == [design.name for design in DESIGNS]
    assert len(gallery) == len(list(BUILT_IN.glob("*.png"))) == 31
    assert next(iter(gallery)) == "surgical-blue"
    assert len({template.shape for template in list(gallery.values())[:8]}) == 8
    assert max(path.stat().st_size for path in BUILT_IN.glob("*.png")) < 300_000


def test_each_covers_nose_mouth_and_chin_and_clears_the_eyes(gallery):
    for name, template in gallery.items():
        opacity = template.pixels[..., 3]
        x, y = np.vstack([template.points[4:13], [(336, 167), (225, 303), (447, 303)]]).T
        assert opacity[y.astype(int), x.astype(int)].min() == 255, name
        assert not opacity[:98, :215].any() and not opacity[:98, 457:].any(), name
        assert not opacity[:, :44].any() and not opacity[:, -44:].any(), name
        assert not opacity[:58].any() and not opacity[548:].any(), name


def test_black_and_white_leave_room_for_the_photos_light(gallery):
    for name, template in gallery.items():
        for word, low, high in (("white", 84, 93), ("black", 14, 25)):
            if name.endswith(word):
                lightness = rgb2lab(template.pixels[template.pixels[..., 3] == 255][::7, :3])[:, 0]
                dim, lit = np.percentile(lightness, [5, 85])
                assert low < lit < high and lit - dim > 8, name


def test_a_valve_takes_no_dye(gallery):
    dyeable = gallery["valved-white"].shading()[..., 1]
    assert dyeable[152, 168] == 0 and dyeable[152, 100] == 255


@pytest.mark.parametrize("seed", range(3))
def test_signed_distance_agrees_with_opencv_and_scikit_image(seed):
    rng = np.random.default_rng(seed)
    turns = np.sort(rng.uniform(0, 2 * np.pi, 12))
    outline = 290 + rng.uniform(90, 260, (12, 1)) * np.column_stack([np.cos(turns), np.sin(turns)])
    spots = rng.integers(0, 576, (500, 2))
    found = fields.inside(outline, 40)[0][spots[:, 1], spots[:, 0]]
    exact = [cv2.pointPolygonTest(outline.astype("f"), spot, True) for spot in spots.tolist()]
    assert found == pytest.approx(np.clip(exact, -40, 40), abs=0.01)
    assert ((found > 0) == points_in_poly(spots, outline)).all()


def test_list_and_sheet(cli, tmp_path):
    lines = cli("templates", "list").output.splitlines()
    assert [line.split()[1] for line in lines] == [design.name for design in DESIGNS]
    for more in ([], ["--worn"]):
        result = cli("templates", "sheet", "--templates", 2, "-o", tmp_path / "sheet.png", *more)
        assert result.exit_code == 0
        blue, black = read_image(tmp_path / "sheet.png")[170, [160, 444]].astype(int)
        assert blue[2] > blue[0] + 20 and black.max() < 70
