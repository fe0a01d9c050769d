"""Photos, and `apply` as a function."""

import pytest
from helpers import QUICK, encoded, head


@pytest.fixture(scope="module")
def faces(portrait):
    return [encoded(head(portrait, i)) for i in range(4)]


@pytest.fixture(scope="module")
def blank(portrait):
    return encoded(portrait[400:, 400:])


@pytest.fixture
def apply(cli, tmp_path):
    def apply(source, *options, out="out", code=0):
        result = cli("apply", source, "-o", tmp_path / out, *QUICK, *options)
        assert result.exit_code == code, result.output
        return tmp_path / out

    return apply


@pytest.fixture
def conventions(faces, blank):
    images = [(7, faces[0]), (7, blank), (9, faces[1])]
    return {
        "classic": {
            **dict(enumerate(images, 1)),
            4: ([1, 3], b""),
            5: ([3, 4], b""),
            0: ([4, 6], b""),
        },
        "no header": dict(enumerate(images)),
        "many labels": {
            2 * key: ([label, 1.5], image) for key, (label, image) in enumerate(images)
        },
    }
