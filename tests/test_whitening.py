"""The last step of the reference model's recipe."""

import runpy
from pathlib import Path

import numpy as np
import pytest


def test_whitening_equals_the_inverse_root_of_the_shrunk_covariance():
    torch = pytest.importorskip("torch")
    linalg = pytest.importorskip("scipy.linalg")
    from maskgen.models.cbam.network import Network
    from maskgen.recognition import Architecture

    torch.manual_seed(0)
    network = Network(Architecture(embedding=6, width=4, depths=(1, 1, 1, 1))).eval()
    network.requires_grad_(False)
    norm = network.embedding[1]
    for tensor in norm.weight, norm.bias, norm.running_mean, norm.running_var:
        tensor.uniform_(0.5, 2)
    features = torch.randn(200, network.embedding[0].in_features)
    before = network.embedding(features)

    recipe = runpy.run_path(str(Path(__file__).parents[1] / "recipes" / "whitening.py"))
    recipe["whiten"](network, before[:100], before[100:])

    covariance, pairs = np.cov(before.numpy().T), before.numpy().reshape(2, 100, 6)
    within = np.mean([np.cov(pairs[:, face].T) for face in range(100)], axis=0)
    floor = recipe["SHRINKAGE"] * np.eye(6) * np.trace(covariance) / 6
    root = linalg.sqrtm(covariance + recipe["MASKS"] * within + floor)
    expected = (before - before.mean(0)).numpy() @ np.linalg.inv(root)
    np.testing.assert_allclose(network.embedding(features), expected, atol=1e-3)
