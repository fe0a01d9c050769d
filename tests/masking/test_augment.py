import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import PIL.Image
import pytest

from maskgen import MaskgenError, MaskSettings, NoFaceError, RandomMask
from maskgen.faces.align import alignment_matrix, warp

FEW = MaskSettings(templates=3)


@pytest.fixture(scope="module")
def crop(portrait, face):
    matrix = alignment_matrix(face.five_points)
    pixels = warp(portrait, matrix, 112)
    pixels.flags.writeable = False
    return pixels, face.transformed(matrix)


@pytest.fixture
def torch():
    return pytest.importorskip("torch")


def test_it_masks_the_mouth_with_the_given_probability(crop):
    pixels, face = crop
    transform = RandomMask(0.3, FEW, seed=0)
    results = [transform(pixels, face) for _ in range(200)]
    masked = [result for result in results if not np.array_equal(result, pixels)]
    assert 40 < len(masked) < 80
    for result in masked:
        assert (result != pixels)[88:96, 48:64].any(axis=2).mean() > 0.9
        assert np.array_equal(result[:35], pixels[:35])


def test_it_finds_the_face_that_it_is_not_given(portrait, face):
    found, given = (RandomMask(1, FEW, seed=1)(portrait, known) for known in (None, face))
    assert np.array_equal(found, given) and not np.array_equal(found, portrait)


def test_a_seed_repeats_and_survives_pickling(crop):
    first = RandomMask(1, FEW, seed=5)
    opening = first(*crop)
    assert np.array_equal(opening, RandomMask(1, FEW, seed=5)(*crop))
    assert not np.array_equal(opening, RandomMask(1, FEW, seed=6)(*crop))
    copy = pickle.loads(pickle.dumps(first))
    assert np.array_equal(second := first(*crop), copy(*crop))
    assert not np.array_equal(opening, second)


def test_a_picture_without_a_face_is_never_passed_off_in_silence():
    blank = np.full((120, 120, 3), 90, np.uint8)
    with pytest.warns(UserWarning, match="left unmasked"):
        assert RandomMask(1, FEW)(blank) is blank
    with pytest.raises(NoFaceError):
        RandomMask(1, FEW, no_face="raise")(blank)


@pytest.mark.parametrize("mode", ["RGB", "L", "RGBA"])
def test_pil_images_and_arrays_keep_their_form(crop, mode):
    picture = PIL.Image.fromarray(crop[0]).convert(mode)
    result, array = (RandomMask(1, FEW, seed=0)(p, crop[1]) for p in (picture, np.array(picture)))
    assert result.mode == mode and result != picture
    assert np.array_equal(result, array)


@pytest.mark.parametrize("channels", [1, 3])
def test_tensors_keep_their_type_and_their_unmasked_values(crop, torch, channels):
    from torchvision import tv_tensors

    pixels = crop[0][..., :channels].copy()
    expected = torch.tensor(RandomMask(1, FEW, seed=0)(pixels, crop[1])).permute(2, 0, 1)
    whole = tv_tensors.Image(torch.tensor(pixels).permute(2, 0, 1))
    result = RandomMask(1, FEW, seed=0)(whole, crop[1])
    assert isinstance(result, tv_tensors.Image) and torch.equal(result, expected)
    floats = (whole / 255 - 1e-4).clamp(min=0)
    result = RandomMask(1, FEW, seed=0)(floats, crop[1])
    assert torch.equal(result[:, :35], floats[:, :35])
    torch.testing.assert_close(result, expected / 255, atol=1e-3, rtol=0)
    with pytest.raises(MaskgenError, match="before Normalize"):
        RandomMask(0, FEW)(floats * 2 - 1, crop[1])


def test_it_fits_both_kinds_of_compose(crop, torch):
    from torchvision import transforms
    from torchvision.transforms import v2

    for kit in transforms, v2:
        pipeline = kit.Compose([RandomMask(1, FEW, seed=0), kit.PILToTensor()])
        result = pipeline((PIL.Image.fromarray(crop[0]), crop[1]))
        assert np.array_equal(result.permute(1, 2, 0), RandomMask(1, FEW, seed=0)(*crop))


class OneFace:
    def __init__(self, crop, seed):
        self.crop, self.transform = crop, RandomMask(1, FEW, seed=seed)

    def __len__(self):
        return 4

    def __getitem__(self, index):
        return self.transform(*self.crop).tobytes()


@pytest.mark.parametrize(
    ("seed", "options"),
    [
        (None, {}),
        (None, {"num_workers": 2}),
        (3, {"num_workers": 2}),
        (None, {"num_workers": 2, "persistent_workers": True}),
        (3, {"num_workers": 2, "persistent_workers": True, "multiprocessing_context": "spawn"}),
    ],
)
@pytest.mark.filterwarnings("ignore:This DataLoader")
def test_draws_differ_between_workers_and_epochs_and_repeat_under_a_seed(
    crop, torch, seed, options
):
    def two_epochs(**options):
        torch.manual_seed(0)
        loader = torch.utils.data.DataLoader(OneFace(crop, seed), batch_size=None, **options)
        return [*loader, *loader]

    draws = two_epochs(**options)
    assert len(set(draws)) == 8
    assert draws == two_epochs(**options | {"multiprocessing_context": None})


def test_stored_faces_need_neither_dlib_nor_torch():
    code = """
import sys
sys.modules["dlib"] = sys.modules["torch"] = None
import numpy as np, maskgen
from maskgen.faces.align import ALIGNED_FACE
grey = np.full((112, 112, 3), 120, np.uint8)
assert (maskgen.RandomMask(1)(grey, ALIGNED_FACE) != grey).any()
"""
    subprocess.run([sys.executable, "-c", code], check=True)


def test_the_example_runs(tmp_path, torch):
    example = Path(__file__).parents[2] / "examples" / "random_mask_loader.py"
    subprocess.run([sys.executable, example], check=True, cwd=tmp_path)
    assert PIL.Image.open(tmp_path / "random_masks.png").width > 4 * 224
