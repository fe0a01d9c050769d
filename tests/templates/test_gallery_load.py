"""Choosing templates, and refusing bad ones with the cause."""

import json
import shutil
from functools import reduce
from operator import getitem
from pathlib import Path

import numpy as np
import PIL.Image
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from maskgen.errors import MaskgenError, SettingsError
from maskgen.masking.masker import mask_image
from maskgen.templates import find_templates, load_template
from maskgen.templates.load import BUILT_IN
from maskgen.templates.points_file import points_file

TEXT = (BUILT_IN / "01-surgical-blue.json").read_text()
GOOD = json.loads(TEXT)
POINTS, STRAPS = GOOD["points"], GOOD["straps"]
reusing_fixtures = settings(suppress_health_check=[HealthCheck.function_scoped_fixture])


@pytest.fixture
def picture(tmp_path):
    (tmp_path / "mine.json").write_text(TEXT)
    return shutil.copy(BUILT_IN / "01-surgical-blue.png", tmp_path / "mine.png")


def load_with(picture, notes):
    text = notes if isinstance(notes, str | bytes) else json.dumps(notes)
    picture.with_suffix(".json").write_bytes(text.encode() if isinstance(text, str) else text)
    return load_template(picture)


def test_templates_are_chosen_by_count_name_file_or_folder(picture):
    assert list(find_templates(2)) == list(find_templates(" 2")) == ["surgical-blue", "cloth-black"]
    assert list(find_templates("cup-teal, cloth-black,")) == ["cup-teal", "cloth-black"]
    assert find_templates(",".join(find_templates(31))) == find_templates(31)
    (picture.parent / "._mine.png").write_bytes(b"resource fork")
    for choice in (picture, str(picture), picture.parent, picture.with_suffix(".json")):
        assert find_templates(choice) == {"mine": picture}
    assert list(find_templates(f"{picture.parent},cup-teal")) == ["mine", "cup-teal"]
    loud = picture.rename(picture.with_suffix(".PNG"))
    assert find_templates(loud.parent) == {"mine": loud}


@pytest.mark.parametrize(
    ("choice", "cause"),
    [
        (0, "1 to 31"),
        ("32", "1 to 31"),
        ("-1", "1 to 31"),
        ("", "no template is named"),
        ("Surgical_Blue", "did you mean surgical-blue"),
        ("no/such/folder", "not a built-in template"),
    ],
)
def test_a_bad_choice_is_refused(choice, cause):
    with pytest.raises(SettingsError, match=cause):
        find_templates(choice)


def test_no_template_is_dropped_in_silence(picture, tmp_path):
    (tmp_path / "empty").mkdir()
    with pytest.raises(SettingsError, match="no templates in"):
        find_templates(["cup-teal", tmp_path / "empty"])
    shutil.copy(picture, tmp_path / "07-mine.png")
    with pytest.raises(SettingsError, match="both called mine"):
        find_templates(tmp_path)


@pytest.mark.parametrize(
    "text",
    [
        TEXT,
        "\ufeff" + TEXT.replace("\n", "\r\n"),
        json.dumps(GOOD, sort_keys=True),
        TEXT.replace("[336, 72]", "[336.0, 7.2e1]").replace("#e6e6e3", "E6E6E3"),
    ],
)
def test_ways_of_saving_give_one_result(picture, text):
    assert points_file(load_with(picture, text)).decode() == TEXT


def test_the_manuals_example_loads(picture):
    manual = (Path(__file__).parents[2] / "docs/templates.md").read_text(encoding="utf-8")
    template = load_with(picture, manual.split("```json")[1].split("```")[0])
    assert template.points.tolist() == POINTS


def test_only_the_points_are_required(picture):
    template = load_with(picture, {"points": POINTS})
    assert (template.shape, template.straps) == ("custom", None)


@pytest.mark.parametrize(
    ("notes", "cause"),
    [
        ("", "line 1.*not valid JSON"),
        (TEXT.replace("[51, 124],", "[51, 124]"), "line 8.*not valid JSON"),
        (TEXT.replace('"format": 1', '"points": []'), "given twice"),
        (TEXT.replace("124", "NaN"), "number 1 of"),
        (TEXT.encode("utf-16"), "not UTF-8"),
        pytest.param("[" * 50_000, "recursion|not valid JSON", id="deep"),
        pytest.param(TEXT + " " * 200_000, "over 100 kB", id="huge"),
        (POINTS, "JSON object"),
        ({}, '"points" must be there'),
        (GOOD | {"format": 2, "new": 1}, "newer"),
        (GOOD | {"strap": {}}, 'unknown key "strap"'),
        (GOOD | {"description": 5}, "must be text"),
        (GOOD | {"points": POINTS[1:]}, "16 .* not 15"),
        (GOOD | {"points": [["336", "72"], *POINTS[1:]]}, "number 0 of"),
        ({"points": [POINTS[0], *POINTS[:0:-1]]}, "wrong way"),
        ({"points": [*POINTS[:4], POINTS[5], POINTS[4], *POINTS[6:]]}, "4 and 5 is flat or folded"),
        ({"points": (np.array(POINTS) / 672).tolist()}, "not as fractions"),
        ({"points": (np.array(POINTS) * 3).tolist()}, "far outside"),
        ({"points": (np.array(POINTS) / 5).tolist()}, "does not cover"),
        (GOOD | {"straps": STRAPS | {"kind": "neck"}}, '"kind" must be'),
        (GOOD | {"straps": STRAPS | {"color": "white"}}, '"color" must be'),
        (GOOD | {"straps": STRAPS | {"width": 0}}, '"width" must be'),
        (GOOD | {"straps": {"kind": "ear"}}, '"anchors" must be there'),
        (GOOD | {"straps": STRAPS | {"anchors": [[0, 0]] * 4}}, "anchor 0 lies off"),
        (GOOD | {"straps": STRAPS | {"anchors": STRAPS["anchors"][::-1]}}, "list the anchors"),
    ],
    ids=lambda value: "" if len(str(value)) > 30 else None,
)
def test_a_bad_points_file_is_refused_with_the_cause(picture, notes, cause):
    with pytest.raises(MaskgenError, match=rf"mine\.json.*{cause}"):
        load_with(picture, notes)


@pytest.mark.parametrize(
    ("mode", "size", "color", "cause"),
    [
        ("RGB", (672, 576), "blue", "no transparent background"),
        ("RGBA", (672, 576), "blue", "no transparent background"),
        ("RGBA", (672, 576), 0, "transparent all over"),
        ("RGBA", (8, 8), 0, "each side must be"),
        ("RGBA", (6001, 40), 0, "each side must be"),
    ],
)
def test_a_bad_picture_is_refused_with_the_cause(picture, mode, size, color, cause):
    PIL.Image.new(mode, size, color).save(picture)
    with pytest.raises(MaskgenError, match=rf"mine\.png.*{cause}"):
        load_template(picture)


def test_a_picture_needs_its_points_file(picture):
    picture.with_suffix(".json").unlink()
    with pytest.raises(MaskgenError, match=r"no points file mine\.json"):
        load_template(picture)


def test_a_sheet_does_not_replace_a_template(cli, picture):
    assert cli("templates", "sheet", "--templates", picture.parent, "-o", picture).exit_code == 2
    assert load_template(picture).pixels.shape == (576, 672, 4)


PLACES = [
    *([key] for key in GOOD),
    *(["straps", key] for key in STRAPS),
    *(["points", index, *axis] for index in (0, 1, 8, 15) for axis in ([], [0], [1])),
    ["straps", "anchors", 2, 1],
]
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers(-400, 1100) | st.integers() | st.floats() | st.text(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(), inner, max_size=2),
    max_leaves=4,
)


@settings(reusing_fixtures, max_examples=200)
@given(st.sampled_from(PLACES), VALUES)
def test_any_edit_is_refused_or_draws(picture, portrait, face, place, value):
    notes = json.loads(TEXT)
    reduce(getitem, place[:-1], notes)[place[-1]] = value
    try:
        load_with(picture, notes)
    except MaskgenError as error:
        assert "mine.json" in str(error)
    else:
        assert (mask_image(portrait, picture, face=face) != portrait).any()


@reusing_fixtures
@given(st.integers(0, len(TEXT)), st.integers(0, 20), st.binary(max_size=4))
def test_damaged_bytes_are_refused_or_load(picture, start, length, junk):
    try:
        template = load_with(
            picture, TEXT[:start].encode() + junk + TEXT[start + length :].encode()
        )
    except MaskgenError as error:
        assert "mine.json" in str(error)
    else:
        assert template.points.shape == (16, 2) and np.isfinite(template.points).all()
