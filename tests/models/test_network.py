import json
import math
import os
from dataclasses import replace

import numpy as np
import pytest

torch = pytest.importorskip("torch")

import safetensors.torch  # noqa: E402

from maskgen.errors import MaskgenError  # noqa: E402
from maskgen.models.cbam import checkpoint  # noqa: E402
from maskgen.models.cbam.architecture import ATTENTIONS  # noqa: E402
from maskgen.models.cbam.attention import BAM, CBAM, SE  # noqa: E402
from maskgen.models.cbam.inference import Scorer  # noqa: E402
from maskgen.models.cbam.network import MEAN, STD, Block, Network  # noqa: E402
from maskgen.recognition import Architecture, load_model  # noqa: E402
from maskgen.recognition.study import cam  # noqa: E402
from maskgen.recognition.training.heads import Head  # noqa: E402

TINY = Architecture(width=8, depths=(1, 1, 1, 1), embedding=16)
FACES = np.random.default_rng(0).integers(256, size=(5, 112, 112, 3), dtype=np.uint8)
BATCH = torch.from_numpy(FACES).permute(0, 3, 1, 2).float()
cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def stirred(module):
    """Give every batch norm uneven values, as training would, so that no layer drops out."""
    for layer in module.modules():
        if isinstance(layer, torch.nn.BatchNorm1d | torch.nn.BatchNorm2d):
            layer.weight.data.uniform_(0.5, 1)
            layer.running_var.uniform_(0.7, 1.5)
            layer.bias.data.normal_(0, 0.1)
            layer.running_mean.normal_(0, 0.1)
    return module.eval().requires_grad_(False)


def cosines(a, b):
    return torch.cosine_similarity(torch.as_tensor(a), torch.as_tensor(b))


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def cbam_by_the_equations(g, module):
    w0, w1, f = (parameter.numpy() for parameter in module.parameters())
    channel = sigmoid(sum(w1 @ np.maximum(w0 @ p, 0) for p in (g.mean((1, 2)), g.max((1, 2)))))  # 2
    first = channel[:, None, None] * g  # 1
    pooled = np.pad([first.mean(0), first.max(0)], ((0, 0), (3, 3), (3, 3)))
    windows = np.lib.stride_tricks.sliding_window_view(pooled, (7, 7), (1, 2))
    return sigmoid(np.einsum("chwij,cij->hw", windows, f[0])) * first  # 3, then 1


def test_cbam_follows_equations_1_to_3():
    module, features = stirred(CBAM(64)), torch.randn(2, 64, 5, 9)
    expected = [cbam_by_the_equations(g, module) for g in features.numpy()]
    np.testing.assert_allclose(module(features), expected, atol=1e-5)


@pytest.mark.parametrize("layout", [torch.contiguous_format, torch.channels_last])
def test_cbams_own_backward_pass_agrees_with_finite_differences(layout):
    module = CBAM(32).double()
    features = torch.randn(2, 32, 3, 2).double().contiguous(memory_format=layout).requires_grad_()
    torch.testing.assert_close(module.eval()(features), module.train()(features))
    weights = torch.randn_like(features)

    def loss():
        return (module(features) * weights).sum()

    inputs = [features, *module.parameters()]
    for tensor, gradient in zip(inputs, torch.autograd.grad(loss(), inputs), strict=True):
        nudge, sides = 1e-7 * torch.randn_like(tensor), []
        with torch.no_grad():
            for sign in 1, -2:
                tensor += sign * nudge
                sides.append(loss())
            tensor += nudge
        slope = (sides[0] - sides[1]) / 2
        torch.testing.assert_close(slope, (gradient * nudge).sum(), rtol=1e-5, atol=0)


def test_cbam_learns_in_bf16():
    module, features = CBAM(32), torch.randn(2, 32, 3, 2, dtype=torch.bfloat16, requires_grad=True)
    gradients = []
    for training in True, False:
        with torch.autocast("cpu", torch.bfloat16):
            loss = module.train(training)(features).float().square().sum()
        gradients.append(torch.autograd.grad(loss, [features, *module.parameters()]))
    for ours, autograds in zip(*gradients, strict=True):
        assert (ours - autograds).norm() < 0.05 * autograds.norm()


def test_a_block_adds_its_input_to_the_refined_features_as_in_figure_4():
    block, x = stirred(Block(32, 8, 1, "cbam")), torch.randn(1, 32, 6, 6)
    g = block.bn3(block.conv3(block.bn2(block.conv2(block.bn1(block.conv1(x)).relu())).relu()))
    expected = np.maximum(x[0].numpy() + cbam_by_the_equations(g[0].numpy(), block.attention), 0)
    np.testing.assert_allclose(block(x)[0], expected, atol=1e-5)


def test_se_matches_torchvision():
    from torchvision.ops import SqueezeExcitation

    ours, theirs, x = stirred(SE(64)), stirred(SqueezeExcitation(64, 4)), torch.randn(2, 64, 3, 4)
    for source, target in zip(ours.parameters(), theirs.parameters(), strict=True):
        target.copy_(source.view_as(target))
    torch.testing.assert_close(ours(x), theirs(x))


@pytest.mark.parametrize(
    ("attention", "counts"),
    [("cbam", [16, 0, 0]), ("se", [0, 16, 0]), ("bam", [0, 0, 3]), ("none", [0, 0, 0])],
)
def test_attention_is_one_switch(attention, counts):
    with torch.device("meta"):
        network = Network(Architecture(attention))
    kinds = [type(module) for module in network.modules()]
    assert [kinds.count(kind) for kind in (CBAM, SE, BAM)] == counts


@pytest.mark.parametrize("attention", ATTENTIONS)
def test_a_started_network_computes_timms_features_and_its_gates_can_learn(attention):
    timm = pytest.importorskip("timm")
    plain = timm.models.ResNet(timm.models.resnet.Bottleneck, (2, 1, 1, 1))
    network = Network(Architecture(attention, None, depths=(2, 1, 1, 1))).eval()
    network.start_from(stirred(plain).state_dict())
    inputs = (BATCH[:1] - torch.tensor(MEAN).view(3, 1, 1)) / torch.tensor(STD).view(3, 1, 1)
    features = network.maps(BATCH[:1])[-1]
    expected = plain.forward_features(inputs)
    scaled = features * (expected.norm() / features.norm())
    torch.testing.assert_close(scaled, expected, atol=1e-3, rtol=1e-3)
    assert network.layer1[1].conv1.weight.std() < 0.041
    assert network.layer4[0].bn3.weight.mean() < 0.45
    features.square().sum().backward()
    gates = [p for name, p in network.named_parameters() if name.endswith("channel.2.weight")]
    assert all(gate.grad.any() for gate in gates)


@pytest.mark.parametrize(("crop", "rows"), [(0.4, 66), (0.7, 76), (0.9, 83), (1.2, 94), (2, 112)])
def test_the_network_sees_exactly_the_rows_above_its_crop(crop, rows):
    network, batch = stirred(Network(replace(TINY, crop=crop))), BATCH.clone().requires_grad_()
    network(batch).sum().backward()
    assert batch.grad.abs().sum((0, 1, 3)).nonzero().flatten().tolist() == list(range(rows))


def test_trimming_hides_the_top_and_the_sides():
    network, batch = stirred(Network(replace(TINY, trim=(24, 10)))), BATCH.clone().requires_grad_()
    network(batch).sum().backward()
    seen = batch.grad.abs().sum((0, 1)).nonzero()
    assert [seen.amin(0).tolist(), seen.amax(0).tolist()] == [[24, 10], [75, 101]]


@pytest.mark.parametrize(
    ("kind", "own"),
    [("cosface", lambda t: math.cos(t) - 0.35), ("arcface", lambda t: math.cos(t + 0.5))],
)
def test_margins_apply_to_the_true_class_alone(kind, own):
    head = Head(kind, 2, 2).requires_grad_(False)
    head.linear.weight.copy_(torch.tensor([[3.0, 0], [0, 0.5]]))
    angles = torch.linspace(0, math.pi, 50)
    embeddings = (7 * torch.stack([angles.cos(), angles.sin()], 1)).requires_grad_()
    logits = head(embeddings, torch.zeros(50, dtype=torch.long))
    assert logits[10].tolist() == pytest.approx(
        [64 * own(angles[10]), 64 * math.sin(angles[10])], 1e-4
    )
    assert (logits[:, 0].diff() < 0).all()
    torch.testing.assert_close(head(embeddings)[:, 0], 64 * angles.cos())
    cost = 64 * angles.cos() - logits[:, 0]
    assert (cost.diff() > -1e-3).all()  # or turning away from every person would pay
    logits.sum().backward()
    assert embeddings.grad.isfinite().all()


@pytest.mark.parametrize("attention", ATTENTIONS)
@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=cuda)])
def test_fast_scoring_gives_the_eager_embeddings(attention, device):
    network = stirred(Network(replace(TINY, attention=attention)))
    exact = Scorer(network, torch.device(device))
    np.testing.assert_allclose(exact(FACES), network(BATCH), atol=1e-4)
    fast = Scorer(network, torch.device(device), half=True)
    assert cosines(fast(FACES), network(BATCH)).min() > 0.999
    assert fast(FACES[:0]).shape == (0, 16)
    assert cosines(fast(np.tile(FACES[::-1], (8, 1, 1, 1)))[-5:], fast(FACES[::-1])).min() > 0.9999


@pytest.fixture
def saved(tmp_path):
    network = stirred(Network(replace(TINY, attention="se", crop=0.9)))
    checkpoint.save(tmp_path / "m.safetensors", network, {"steps": 1})
    return network, tmp_path / "m.safetensors"


def test_a_checkpoint_describes_itself(saved):
    network, path = saved
    loaded, _ = checkpoint.load(path)
    assert loaded.architecture == network.architecture
    assert torch.equal(loaded(BATCH), network(BATCH))
    model = load_model(path, "cpu")
    assert "0.9 eye distances" in model.preprocessing and "had not finished" in model.note
    assert cosines(model(FACES), network(BATCH)).min() > 0.999


def test_a_run_folder_loads_and_scores_in_fp32_unless_asked(saved, monkeypatch):
    network, path = saved
    run = path.rename(path.with_name("model.safetensors")).parent
    monkeypatch.setattr("maskgen.models.cbam.inference.half_precision", lambda _: torch.bfloat16)
    model = load_model(run, "cpu")
    assert model.name == run.name
    np.testing.assert_allclose(model(FACES), network(BATCH), atol=1e-5)
    assert "bfloat16" in load_model(run, "cpu", mixed_precision=True).preprocessing


def test_tf32_is_off_while_scoring_and_comes_back(saved):
    scorer, seen = Scorer(saved[0], torch.device("cpu")), []
    cudnn = torch.backends.cudnn

    def is_on():
        return cudnn.conv.fp32_precision == "tf32"

    scorer.network.register_forward_hook(lambda *_: seen.append(is_on()))
    scorer(FACES)
    assert (seen, is_on()) == ([False], True)


def test_a_compact_cbam_resnet50_fits_30_mb_and_keeps_its_weights(tmp_path):
    network = Network(Architecture())
    checkpoint.save(path := tmp_path / "m.safetensors", network, {"steps": 1}, compact=True)
    assert path.stat().st_size < 30e6
    for before, after in zip(
        network.parameters(), checkpoint.load(path)[0].parameters(), strict=True
    ):
        assert (before - after).abs().max() <= before.abs().max() / 253
    early = checkpoint.load(path)[0].layer2[0].conv2.weight
    torch.testing.assert_close(early, network.layer2[0].conv2.weight, atol=1e-7, rtol=1e-3)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda d: d.update(format=d["format"] + 1), "newer maskgen"),
        (lambda d: d["training"].update(steps=0), "untrained"),
        (lambda d: d["architecture"].update(width=256, depths=[64] * 4), "damaged"),
        (lambda d: d["architecture"].update(attention="other"), "damaged"),
        (lambda d: d["input"].update(mean=[1]), "damaged"),
        (lambda d: d.pop("input"), "damaged"),
    ],
)
def test_checkpoints_that_cannot_be_trusted_are_refused(saved, change, message):
    path = saved[1]
    with safetensors.safe_open(path, "pt") as file:
        description = json.loads(file.metadata()["maskgen"])
    change(description)
    path.write_bytes(
        safetensors.torch.save(saved[0].state_dict(), {"maskgen": json.dumps(description)})
    )
    with pytest.raises(MaskgenError, match=message):
        load_model(path)


def test_foreign_and_truncated_files_are_refused(saved):
    path = saved[1]
    os.truncate(path, 5000)
    with pytest.raises(MaskgenError, match="not a whole"):
        load_model(path)
    safetensors.torch.save_file({"conv1.weight": torch.zeros(1)}, path)
    with pytest.raises(MaskgenError, match="not written by maskgen"):
        load_model(path)
    with pytest.raises(MaskgenError, match=r"does not fit.*conv1"):
        checkpoint.initialise(Network(TINY), str(path))


def test_training_can_start_from_a_checkpoint_with_another_crop_and_embedding(saved):
    network = Network(replace(TINY, attention="se", embedding=4))
    checkpoint.initialise(network, str(saved[1]))
    assert torch.equal(network.conv1.weight, saved[0].conv1.weight)
    with pytest.raises(MaskgenError, match=r"width is \d+, not 2. Leave out --width"):
        checkpoint.initialise(Network(replace(TINY, width=2)), str(saved[1]))


def started(earlier, path, **changes):
    checkpoint.save(path, earlier, {"steps": 1})
    network = Network(replace(earlier.architecture, **changes))
    checkpoint.initialise(network, str(path))
    return network.eval().requires_grad_(False)


@pytest.mark.parametrize(
    ("old", "new"), [("se", "none"), ("cbam", "bam"), ("bam", "se"), ("none", "cbam")]
)
def test_a_start_with_other_gates_keeps_their_usual_factors(tmp_path, old, new):
    earlier = stirred(Network(replace(TINY, attention=old)))
    for gate in earlier.modules():  # gates that differ by channel, and not by face
        if isinstance(gate, BAM | CBAM | SE):
            gate.flatten()
        if isinstance(gate, BAM | SE):
            gate.channel[-1].bias.normal_(0, 2)
    network = started(earlier, tmp_path / "start.safetensors", attention=new)
    torch.testing.assert_close(network(BATCH), earlier(BATCH), atol=0.01, rtol=0)


def test_a_start_with_another_pooling_or_crop_keeps_each_cells_weights(tmp_path):
    earlier, path = stirred(Network(replace(TINY, crop=None))), tmp_path / "start.safetensors"
    flat = started(earlier, path, flatten=True)
    torch.testing.assert_close(flat(BATCH), earlier(BATCH))
    torch.testing.assert_close(started(flat, path, flatten=False)(BATCH), earlier(BATCH))
    cells = flat.embedding[0].weight.normal_().view(16, 4, 4, -1)
    assert torch.equal(started(flat, path, crop=0.7).embedding[0].weight, cells[:, :3].flatten(1))


def test_onnx_gives_the_same_embeddings_through_the_usual_preprocessing(tmp_path):
    pytest.importorskip("onnxruntime")
    from maskgen.models.cbam.onnx_export import export_onnx

    network = stirred(Network(TINY))
    export_onnx(network, tmp_path / "m.onnx")
    assert [path.name for path in tmp_path.iterdir()] == ["m.onnx"]
    np.testing.assert_allclose(
        load_model(tmp_path / "m.onnx", "cpu")(FACES), network(BATCH), atol=1e-4
    )


def test_the_last_stage_map_is_the_classic_cam():
    network = stirred(Network(TINY))
    linear, norm = network.embedding
    direction = torch.nn.functional.normalize(network(BATCH[:1]))[0]
    weights = (direction * norm.weight / (norm.running_var + norm.eps).sqrt()) @ linear.weight
    features = network.maps(BATCH[:1])[-1][0]
    expected = torch.einsum("c,chw->hw", weights, features) / features[0].numel()
    np.testing.assert_allclose(cam.activation_map(network, FACES[0]), expected, atol=1e-5)


def test_a_cell_is_drawn_over_the_pixel_on_which_it_is_centred(monkeypatch):
    cells = np.zeros((5, 7), np.float32)
    cells[3, 2] = 1
    monkeypatch.setattr(cam, "activation_map", lambda *_: cells)
    picture = cam.overlay(
        Network(replace(TINY, trim=(4, 2))), np.zeros((112, 112, 3), np.uint8), stage=3, zoom=1
    )
    rows, columns = np.nonzero(picture[..., 0] > picture[..., 2] + 40)
    assert (rows.mean(), columns.mean()) == pytest.approx((4 + 48, 2 + 32), abs=0.5)
