"""What the manual names exists."""

import re

import pytest
from pages import BLOCK, PAGES, ROOT

import maskgen
import maskgen.recognition

CHANGELOG = (ROOT / "CHANGELOG.md").read_text(encoding="utf-8")


def anchors(path):
    titles = re.findall(r"^#+ (.*)", BLOCK.sub("", path.read_text(encoding="utf-8")), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


@pytest.mark.parametrize("page", [*PAGES, "CHANGELOG.md"])
def test_every_link_leads_somewhere(page):
    text = BLOCK.sub("", PAGES.get(page, CHANGELOG))
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", text):
        target = (ROOT / page).parent / file if file else ROOT / page
        assert target.exists() and (not anchor or anchor in anchors(target)), (file, anchor)


def test_the_readme_leads_to_every_page():
    assert not [page for page in PAGES if f"]({page}" not in PAGES["README.md"] + "](README.md"]


def test_the_reference_names_every_example_and_public_name():
    reference = PAGES["docs/reference.md"]
    examples = [f"python examples/{path.name}" for path in ROOT.glob("examples/*.py")]
    names = [f"`{name}" for name in maskgen.__all__ + maskgen.recognition.__all__]
    assert not [word for word in examples + names if word not in reference]


def test_every_file_gives_the_same_version():
    version = maskgen.__version__
    assert re.search(r"^## (\d.*)", CHANGELOG, re.MULTILINE)[1] == version
    assert f"\nversion: {version}\n" in (ROOT / "CITATION.cff").read_text(encoding="utf-8")
    assert f"maskgen-{version}-py3" in PAGES["docs/reference.md"]
