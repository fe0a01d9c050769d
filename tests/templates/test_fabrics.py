"""The natural look's built-in fabrics, and their recipe."""

import json

import cv2
import numpy as np
import pytest

from maskgen.templates import find_templates
from maskgen.templates.fabric import FOLDER, built_in_fabrics
from maskgen.templates.shells import SHELLS
from recipes.fabrics.__main__ import describe, files, render
from recipes.templates.catalogue import DESIGNS


def test_each_template_has_a_fabric_and_each_shape_a_shell():
    assert list(built_in_fabrics()) == list(find_templates(31))
    assert {design.shape for design in DESIGNS} == SHELLS.keys() - {"custom"}
    described = json.dumps({design.name: describe(design) for design in DESIGNS})
    assert json.loads((FOLDER / "fabrics.json").read_text()) == json.loads(described)
    stored = {f"{path.parent.name}/{path.stem}" for path in FOLDER.rglob("*.jpg")}
    assert stored == dict(files()).keys()


@pytest.mark.parametrize(
    "name", ["cuts/surgical-nonwoven", "folds/pleats-0", "prints/floral", "emblems/3"]
)
def test_the_recipe_reproduces_the_committed_files(name):
    stored = cv2.imdecode(np.fromfile(FOLDER / f"{name}.jpg", np.uint8), cv2.IMREAD_GRAYSCALE)
    assert cv2.absdiff(render(name), stored).mean() < 1.6  # what JPEG loses
