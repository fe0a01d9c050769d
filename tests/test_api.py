import json
import os
import pickle
import subprocess
import sys
import tomllib
from pathlib import Path

import numpy as np
import PIL.Image
import pytest
from helpers import write
from packaging.requirements import Requirement

import maskgen
from maskgen import Masker, MaskgenError, MaskSettings, NoFaceError, mask_image
from maskgen.errors import require


def test_every_public_name_is_there():
    assert all(callable(getattr(maskgen, name)) for name in maskgen.__all__)


def test_masking_leaves_no_telemetry_in_the_home_folder(tmp_path):
    program = "import maskgen as m; m.mask_image(m.read_image(m.sample_portrait()))"
    # ONNX Runtime stays quiet wherever it sees a CI service's variables.
    plain = {name: os.environ[name] for name in ("PATH", "SYSTEMROOT") if name in os.environ}
    plain |= {"HOME": str(tmp_path), "PYTHONPATH": str(Path(maskgen.__file__).parents[1])}
    subprocess.run([sys.executable, "-c", program], env=plain, check=True)
    assert not list(tmp_path.iterdir())


def test_an_array_is_masked_in_a_copy_and_repeatably(portrait, face):
    masked = mask_image(portrait)
    assert (masked != portrait).any()
    assert (masked == mask_image(portrait, face=face)).all()
    assert (masked != mask_image(portrait, face=face, seed=1)).any()


@pytest.mark.parametrize("mode", ["RGB", "L", "RGBA", "LA"])
@pytest.mark.parametrize("convert", [lambda picture: picture, np.array])
def test_the_result_has_the_form_of_the_input(portrait, face, mode, convert):
    picture = PIL.Image.fromarray(portrait).convert(mode)
    if "A" in mode:
        picture.putalpha(77)
    image = convert(picture)
    if isinstance(image, np.ndarray) and mode == "LA":
        with pytest.raises(MaskgenError, match="uint8 array of shape"):
            mask_image(image)
        return
    masked = mask_image(image, face=face)
    assert isinstance(masked, np.ndarray) == isinstance(image, np.ndarray)
    assert np.shape(masked) == np.shape(image)
    assert (np.array(masked) != np.array(image)).any()
    assert "A" not in mode or (np.array(masked)[..., -1] == 77).all()


@pytest.mark.parametrize("image", [np.zeros((9, 9, 3)), np.zeros((3, 9, 9), np.uint8), "a.jpg"])
def test_what_is_not_an_image_is_refused(image):
    with pytest.raises(MaskgenError, match="an image is"):
        mask_image(image)


def test_no_face_is_an_error_and_not_an_unmasked_picture(portrait, face):
    with pytest.raises(NoFaceError):
        mask_image(portrait[300:, 300:])
    with pytest.raises(NoFaceError):
        mask_image(portrait[:60, :60], face=face)


def test_a_masker_pickles_without_its_pictures(portrait, face):
    masker = Masker()
    masked = masker.draw(portrait, face, masker.choose(1))
    assert len(stored := pickle.dumps(masker)) < 20_000
    assert (pickle.loads(stored).draw(portrait, face, masker.choose(1)) == masked).all()


def test_jitter_is_bounded_and_can_be_turned_off():
    draws = [Masker(MaskSettings(face_jitter=0.2, mask_jitter=0)).choose(s) for s in range(40)]
    assert 0.15 < max(abs(draw.face_shift) for draw in draws) <= 0.2
    assert {draw.mask_shift for draw in draws} == {0}


@pytest.mark.parametrize(
    ("origin", "command"),
    [
        ({"url": "file:///a", "dir_info": {}}, 'pip install ".[onnx]" in the maskgen folder'),
        ({"url": "file:///m.whl", "archive_info": {}}, "'maskgen[onnx] @ file:///m.whl'"),
        (
            {"url": "file:///a", "vcs_info": {"vcs": "git", "commit_id": "12ab"}},
            "'maskgen[onnx] @ git+file://localhost/a@12ab'",
        ),
    ],
)
def test_a_missing_extra_names_the_command_for_this_install(tmp_path, monkeypatch, origin, command):
    (tmp_path / "maskgen-1.dist-info").mkdir()
    (tmp_path / "maskgen-1.dist-info/direct_url.json").write_text(json.dumps(origin))
    monkeypatch.setattr("sys.path", [str(tmp_path)])
    with pytest.raises(MaskgenError) as caught:
        require("no_such_module", extra="onnx")
    assert str(caught.value).endswith(command)


@pytest.mark.parametrize("package", ["skimage", "_skimage2"])
def test_the_portrait_is_found_in_any_layout_of_scikit_image(tmp_path, monkeypatch, package):
    write(
        tmp_path,
        {
            "scikit_image-1.dist-info/METADATA": b"Name: scikit-image\n",
            f"{package}/data/astronaut.png": b"",
        },
    )
    monkeypatch.syspath_prepend(tmp_path)
    assert maskgen.sample_portrait() == tmp_path / package / "data/astronaut.png"


@pytest.mark.parametrize("python", ["3.14", "3.15"])
def test_each_python_gets_one_requirement_for_each_library(python):
    """pip compiles a release that meets the first requirement before it reads the second."""
    project = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text())["project"]
    needs = map(Requirement, project["dependencies"])
    names = [n.name for n in needs if not n.marker or n.marker.evaluate({"python_version": python})]
    assert "scikit-image" in names and len(names) == len(set(names))
