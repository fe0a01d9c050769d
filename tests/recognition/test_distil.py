"""Learning from a teacher that runs beside the student."""

import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

torch = pytest.importorskip("torch")

from test_training import ALIGNED, QUICK, TINY, WORDS, people, run  # noqa: E402, F401

from maskgen.errors import MaskgenError, SettingsError  # noqa: E402
from maskgen.faces.align import ARCFACE_POINTS  # noqa: E402
from maskgen.faces.landmarks import MEAN_FACE  # noqa: E402
from maskgen.models.cbam import checkpoint  # noqa: E402
from maskgen.models.cbam.checkpoint_file import cell_centres  # noqa: E402
from maskgen.models.cbam.network import Network  # noqa: E402
from maskgen.models.embedder import Embedder  # noqa: E402
from maskgen.recognition.training import loop  # noqa: E402
from maskgen.recognition.training.cache import cached_crops  # noqa: E402
from maskgen.recognition.training.distil.blend import blend  # noqa: E402
from maskgen.recognition.training.distil.live import LiveTeacher  # noqa: E402
from maskgen.recognition.training.learner import Learner  # noqa: E402
from maskgen.recognition.training.muon import Muon, orthogonal  # noqa: E402
from maskgen.recognition.training.samples import Samples  # noqa: E402

WHOLE = replace(TINY, crop=None)
STUDENT = replace(WHOLE, trim=(24, 10), resample=64, flatten=True)
LIVE = replace(
    QUICK, architecture=STUDENT, teacher="x", inner_maps=1, optimizer="muon", schedule="cosine"
)
CPU = torch.device("cpu")


@pytest.fixture(scope="module")
def crops(people):  # noqa: F811
    return cached_crops(people, people.parent / "cache", ALIGNED, 1)


@pytest.fixture(scope="module")
def teacher(tmp_path_factory):
    torch.manual_seed(0)
    path = tmp_path_factory.mktemp("teacher") / "teacher.safetensors"
    checkpoint.save(path, Network(replace(WHOLE, embedding=6)), {"steps": 1})
    return str(path)


def test_a_sample_holds_the_bare_face_behind_its_mask(crops):
    settings = replace(LIVE, mask_probability=1, both_looks=True)
    samples, looks = Samples(crops, settings), set()
    for epoch in range(12):
        stack, points = samples[0, epoch, 0]
        seen, bare, opacity = np.split(stack, [3, 6], axis=2)
        assert any(np.array_equal(bare, crops.pixels(0)[:, ::step]) for step in (1, -1))
        assert opacity[92, 56] == 255 and not opacity[:45].any()
        assert (seen != bare).any(2)[opacity[..., 0] == 255].mean() > 0.99
        np.testing.assert_allclose(points, MEAN_FACE, atol=1.1)  # mirrored, and renumbered
        natural = Samples(crops, replace(settings, both_looks=False))[0, epoch, 0][0]
        looks.add(np.array_equal(natural, stack))
    assert looks == {True, False}


def test_each_cell_learns_the_teachers_map_at_its_own_place(crops):
    """The teacher has a framing of its own, and its maps are its input's pixels."""
    layers = lambda x: [x.mean((2, 3)), x[..., ::4, ::4], x[..., ::8, ::8]]  # noqa: E731
    model = Embedder(None, size=(128, 128), points=ARCFACE_POINTS * 1.1 + (2, 4), layers=layers)
    live = LiveTeacher(model, LIVE, crops, CPU)
    stack = torch.zeros(1, 7, 112, 112)
    stack[0, 3], stack[0, 4] = torch.arange(112.0), torch.arange(112.0)[:, None]
    _, _, *bare = live(stack, torch.zeros(1, 68, 2))
    stack[0, 6, 70:] = 255
    _, _, *inner = live(stack, torch.zeros(1, 68, 2), progress=0.5)
    for stage, (mean, scale) in enumerate(live.scales, 1):
        maps, weights = inner[2 * stage - 2] / scale + mean, inner[2 * stage - 1][0, 0]
        columns, rows = cell_centres(STUDENT, stage)
        assert maps.shape[2:] == Network(STUDENT).maps(stack[:, :3])[stage - 1].shape[2:]
        np.testing.assert_allclose(maps[0, 0, 0], columns, atol=0.01)
        np.testing.assert_allclose(maps[0, 1, :-1, 0], rows[:-1], atol=0.01)
        whole = bare[2 * stage - 1][0, 0]
        torch.testing.assert_close(weights[rows < 60], 0.5 * whole[rows < 60])
        torch.testing.assert_close(weights[rows > 80], 0.05 * whole[rows > 80])
        assert whole.mean() == pytest.approx(1, abs=0.02) and whole[0, 0] < 0.5 < 2 < whole.max()


def test_a_teacher_without_maps_can_blend_but_not_show_them(crops):
    model = Embedder(lambda faces: faces.mean(axis=(1, 2)), name="colours")
    assert len(LiveTeacher(model, replace(LIVE, inner_maps=0, blend=1), crops, CPU).mean) == 3
    with pytest.raises(MaskgenError, match="colours shows no residual blocks"):
        LiveTeacher(model, LIVE, crops, CPU)


def test_blending_changes_both_views_alike_and_hides_what_a_mask_hides():
    generator = torch.Generator().manual_seed(0)
    bare = torch.nn.functional.interpolate(torch.rand(9, 3, 8, 8, generator=generator) * 200, 112)
    stack = torch.cat([bare, bare, torch.zeros(9, 1, 112, 112)], 1)
    stack[:, :3, 70:], stack[:, 6, 70:] = 255, 255
    points = torch.tensor(MEAN_FACE).float() + torch.randn(9, 68, 2, generator=generator)
    torch.testing.assert_close(blend(stack, points, 0, generator), stack, atol=0.02, rtol=0)
    seen, new, opacity = blend(stack, points, 1, generator).split(3, 1)
    torch.testing.assert_close(seen[:, :, :60], new[:, :, :60])
    assert ((new - bare).abs().mean((1, 2, 3)) > 2).all() and (opacity[:, :, 80:] > 254).all()
    plain = (seen[:, :, 80:] > 254).flatten(1).all(1)
    assert 3 < plain.sum() < 9  # the others have new prints


def test_the_pairwise_loss_punishes_faces_that_come_out_too_alike():
    learner = Learner(replace(LIVE, pairwise=2), 0)
    learner.network.forward = lambda faces: faces
    theirs, ours = torch.tensor([[[1, 0], [0.6, 0.8]], [[1, 0], [0.8, 0.6]]])
    expected = (1 - (1 + 0.96) / 2) + 2 * (0.8 - 0.6) ** 2 / 0.6**2
    assert learner(ours, theirs).item() == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize("shape", [(2, 6, 20), (2, 20, 6)])
def test_muons_step_keeps_the_singular_vectors_and_evens_out_the_values(shape):
    matrices = torch.randn(shape, generator=torch.Generator().manual_seed(0)) * 50
    left, _, right = torch.linalg.svd(matrices, full_matrices=False)
    middle = left.mT @ orthogonal(matrices) @ right.mT
    values = middle.diagonal(dim1=1, dim2=2)
    torch.testing.assert_close(middle, torch.diag_embed(values), atol=1e-4, rtol=0)
    assert values.min() > 0.6 and values.max() < 1.25


def test_a_large_matrix_adds_up_small_batches_before_it_steps():
    gradients = torch.randn(4, 8, 12, generator=torch.Generator().manual_seed(0))
    small, large = (torch.ones(rows, 12, requires_grad=True) for rows in (2, 8))
    optimizer = Muon([small, large], [torch.ones(1)], 0.1, weight_decay=0.5, momentum=0, batch=2)
    for gradient in gradients:
        assert (large == 1).all()
        before, small.grad, large.grad = small.clone(), gradient[:2], gradient
        optimizer.step()
        torch.testing.assert_close(small, 0.95 * before - 0.1 * orthogonal(gradient[None, :2])[0])
    torch.testing.assert_close(large, 0.95**4 - 0.2 * orthogonal(gradients.sum(0, True))[0])


@pytest.mark.parametrize("device", ["cpu", "cuda"])
def test_a_student_learns_its_teacher(people, teacher, tmp_path, device):  # noqa: F811
    if device == "cuda" and not torch.cuda.is_available():
        pytest.skip("needs a CUDA GPU")
    settings = replace(LIVE, teacher=teacher, blend=0.5, pairwise=0.1, epochs=20)
    trained = run(people, tmp_path, settings, device)
    assert trained.history.held_out[-1]["clean"] > 0.7
    assert checkpoint.load(trained.model)[0].architecture == replace(STUDENT, embedding=6)


def test_a_resumed_distillation_gives_the_same_bytes(people, teacher, tmp_path, monkeypatch):  # noqa: F811
    def stop(stage, done, *_):
        if stage == "training" and done > 0.3:
            raise KeyboardInterrupt

    monkeypatch.setattr(loop, "SAVE_SECONDS", 0)
    settings = replace(LIVE, teacher=teacher, blend=1, distort=True, holdout=0, epochs=1)
    with pytest.raises(KeyboardInterrupt):
        run(people, tmp_path / "a", settings, progress=stop)
    first, second = (checkpoint.load(run(people, tmp_path / n, settings).model)[0] for n in "ab")
    torch.testing.assert_close(first.state_dict(), second.state_dict(), atol=0, rtol=0)


@pytest.mark.parametrize("wrong", [{"teacher": None}, {"blend": 2}, {"blend": 1, "tie": 1}])
def test_settings_that_cannot_distil_are_refused(wrong):
    with pytest.raises(SettingsError):
        replace(LIVE, **wrong)


def test_the_recipe_gives_a_whitened_whole_face_model(people, teacher, tmp_path):  # noqa: F811
    recipe = Path(__file__).parents[2] / "recipes" / "reference_model.py"
    words = [recipe, people, "--teacher", teacher, "-o", tmp_path, "--aligned", "--epochs", 1]
    done = subprocess.run([sys.executable, *map(str, [*words, *WORDS])], capture_output=True)
    assert done.returncode == 0 and b"leaked" not in done.stderr, done.stderr
    network, _ = checkpoint.load(tmp_path / "reference.safetensors")
    assert (network.architecture.embedding, network.architecture.crop) == (6, None)
    assert not network.embedding[1].bias.any() and network.embedding[1].running_mean.any()
