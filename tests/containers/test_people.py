"""The one rule for who a photo shows."""

import pytest

from maskgen.containers.people import person_in, person_pattern
from maskgen.errors import SettingsError

NESTED = ["a/x/1.jpg", "a/y/1.jpg", "b/x/1.jpg"]


@pytest.mark.parametrize(
    ("names", "person", "expected"),
    [
        (["Ann/1.jpg", "Anna/1.jpg", "stray.jpg"], None, ["Ann", "Anna", None]),
        (["all/Ann/1.jpg", "all/Bo/1.jpg", "all/stray.jpg"], None, ["all/Ann", "all/Bo", None]),
        (["Ann/photos/1.jpg", "Bo/photos/1.jpg"], None, ["Ann/photos", "Bo/photos"]),
        (["Ann/1.jpg", "Ann/2.jpg"], None, ["Ann", "Ann"]),
        (NESTED, "top", ["a", "a", "b"]),
        (NESTED, "folder", ["a/x", "a/y", "b/x"]),
        (NESTED, "folder-name", ["x", "y", "x"]),
        (["m-1-a.jpg", "w-2-a.jpg", "x.jpg"], r"^[mw]-\d+", ["m-1", "w-2", None]),
        (["day_7.jpg"], r"_(\d+)", ["7"]),
    ],
)
def test_the_person_is_read_from_the_path(names, person, expected):
    pattern = person_pattern(iter(names), person, "photos")
    assert [person_in(name, pattern) for name in names] == expected


@pytest.mark.parametrize("names", [NESTED, ["Ann/1.jpg", "Ann/old/1.jpg", "Bo/1.jpg"]])
def test_a_layout_with_two_readings_is_refused(names):
    with pytest.raises(SettingsError, match=r"one person or two.*--person top"):
        person_pattern(names, None, "photos")
