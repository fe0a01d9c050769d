import pickle
import subprocess
import sys

import numpy as np
import PIL.Image
import pytest

from maskgen import FindSettings, MaskgenError, MaskSettings, NoFaceError, RandomMask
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


def test_labels_and_targets_pass_through_compose(crop, torch):
    from torchvision import tv_tensors
    from torchvision.transforms import v2

    pixels, face = crop
    expected = torch.tensor(RandomMask(1, FEW, seed=0)(pixels)).permute(2, 0, 1)
    boxes = tv_tensors.BoundingBoxes([[1, 2, 30, 40]], format="XYXY", canvas_size=(112, 112))
    target = {"masks": tv_tensors.Mask(torch.ones(3, 112, 112)), "boxes": boxes, "id": None}

    def run(*sample):
        return v2.Compose([RandomMask(p=1, settings=FEW, seed=0), v2.ToImage()])(*sample)

    for image in PIL.Image.fromarray(pixels), v2.ToImage()(pixels.copy()):
        for label in 3, "Eileen", torch.tensor(3):
            for result in run(image, label), run((image, label)):
                assert torch.equal(result[0], expected) and result[1:] == (label,)
        masked, same = run(image, target)
        assert torch.equal(masked, expected) and all(same[key] is target[key] for key in target)
        result = run(sample := {"target": target, "photo": image})
        assert torch.equal(result["photo"], expected) and sample["photo"] is image
        assert run(image, face, 3)[1:] == (3,)
        assert run({"image": image, "face": face}).keys() == {"image"}


def test_the_calls_of_other_libraries_and_earlier_programs_give_the_image(crop):
    pixels, face = crop

    def run(*arguments, **named):
        return RandomMask(probability=1, settings=FEW, seed=0)(*arguments, **named)

    found = run(pixels)
    for result in run(pixels, shape=pixels.shape), run(pixels, rows=1, cols=1), run((pixels, None)):
        assert np.array_equal(result, found)
    named = run(image=pixels, face=face, rng=np.random.default_rng(1))
    assert np.array_equal(named, run(pixels, face, np.random.default_rng(1)))
    assert np.array_equal(run(np.ones((2, 4)), pixels)[1], found)


def test_the_class_and_the_coverage_tell_what_was_drawn(crop):
    settings = MaskSettings(3, wear="correct,below-nose,chin,none")
    transform = RandomMask(0.8, settings, seed=0, return_class=True, return_coverage=True)
    seen = set()
    for _ in range(30):
        masked, worn, coverage = transform(*crop)
        nose, mouth, chin = coverage[66, 56] > 127, coverage[92, 56] > 127, coverage.any()
        name = "correct" if nose else "below-nose" if mouth else "chin" if chin else "no-mask"
        assert RandomMask.classes[worn] == name
        assert (masked != crop[0]).any() == coverage.any()
        seen.add(name)
    assert len(seen) == 4


def test_the_coverage_follows_later_transforms(crop, torch):
    from torchvision.transforms import v2

    steps = [v2.RandomVerticalFlip(1), v2.Resize(56), v2.ToDtype(torch.float32, scale=True)]
    pipeline = v2.Compose([v2.ToImage(), RandomMask(1, FEW, return_coverage=True), *steps])
    coverage = pipeline({"image": crop[0].copy()})["mask_coverage"]
    assert coverage.shape == (56, 56) and (coverage[10, 28], coverage[45, 28]) == (255, 0)


def test_a_masked_face_gets_no_second_mask_and_no_class(crop):
    worn = RandomMask(1, MaskSettings(1), seed=0)(*crop)
    for p in 0, 1:
        same, unknown = RandomMask(p, FEW, return_class=True)(worn)
        assert same is worn and unknown == -100
    assert (RandomMask(1, FEW, remask=True)(worn) != worn).any()


def test_everyone_is_masked_on_request(crop):
    pair = np.hstack([crop[0]] * 2)
    _, coverage = RandomMask(1, FEW, FindSettings(faces="all"), return_coverage=True)(pair)
    assert coverage[92, 56] == coverage[92, 168] == 255


def test_a_videos_frames_get_one_mask(crop, torch):
    from torchvision import tv_tensors

    video = tv_tensors.Video(torch.tensor(crop[0]).permute(2, 0, 1).repeat(3, 1, 1, 1))
    masked = RandomMask(1, FEW)(video)
    assert isinstance(masked, tv_tensors.Video) and not torch.equal(masked, video)
    assert torch.equal(masked[0], masked[2])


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
