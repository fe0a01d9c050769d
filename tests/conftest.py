import os
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def data():
    """The folder of real research data. Tests that need it skip without it."""
    folder = os.environ.get("MASKGEN_TEST_DATA")
    if not folder:
        pytest.skip("MASKGEN_TEST_DATA is not set")
    return Path(folder).resolve()


@pytest.fixture(scope="session")
def portrait():
    """NASA's public-domain portrait of Eileen Collins: 512×512, RGB, read-only."""
    from skimage.data import astronaut

    image = astronaut()
    image.flags.writeable = False
    return image


@pytest.fixture(scope="session")
def face(portrait):
    from maskgen import find_face

    return find_face(portrait)


@pytest.fixture
def cli():
    """Run a command in this process: `cli("apply", folder, "-o", out).exit_code`."""
    from click.testing import CliRunner

    from maskgen.cli import main

    return lambda *words: CliRunner().invoke(main, list(map(str, words)), catch_exceptions=False)
