"""Who a photo shows, by its path. Pair lists and training share this one rule."""

import re
from collections.abc import Iterable
from pathlib import PurePosixPath
from posixpath import commonpath

from maskgen.errors import SettingsError

AGEDB = re.compile(r"(?:^|/)\d+_([^/]+?)_\d+_[mf]\.\w+$")


def person_pattern(names: Iterable[str], person: str | None, source: object) -> re.Pattern[str]:
    """Return the pattern that `person_in` needs, for the photos of `source`.

    `person` is the value of `--person`: "top" for the first folder that tells the photos apart,
    "folder" for the one that holds the photo, "folder-name" to join such folders by their name,
    or a regular expression. Without it, "top" and "folder" must agree, unless the photos have
    AgeDB's names.

    >>> names = ["all/Ann/day/1.jpg", "all/Ann/night/1.jpg", "all/Bo/day/1.jpg"]
    >>> person_in(names[1], person_pattern(names, "top", "photos"))
    'all/Ann'
    """
    if person == "folder-name":
        return re.compile("([^/]+)/[^/]*$")
    if person not in (None, "top", "folder"):
        try:
            return re.compile(person)
        except re.error as error:
            raise SettingsError(f"--person is not a regular expression: {error}") from error
    names = list(names)
    folders = sorted({name.rpartition("/")[0] + "/" for name in names if "/" in name})
    if person is None and len(folders) < 2 and names and all(map(AGEDB.search, names)):
        return AGEDB
    shared = len(PurePosixPath(commonpath(folders)).parts) if len(folders) > 1 else 0
    top = re.compile(f"^((?:[^/]+/){{{shared}}}[^/]+)/")
    if person == "top":
        return top
    seen: dict[str | None, str] = {}
    for folder in () if person else folders:
        if (other := seen.setdefault(person_in(folder, top), folder)) != folder:
            raise SettingsError(
                f"{other} and {folder} in {source} could show one person or two. Give --person top "
                "for PERSON/VIDEO, --person folder for GROUP/PERSON, or --person folder-name if "
                "one person's folder recurs in several groups"
            )
    return re.compile(f"(?s)^((?:[^/]+/){{{shared}}}.+)/")


def person_in(name: str, pattern: re.Pattern[str]) -> str | None:
    """Return the person in a photo's path: the pattern's first group, or else its whole match."""
    match = pattern.search(name)
    return (match and match[min(pattern.groups, 1)]) or None
