"""CurricularFace and SFace, against their papers' formulas written out term by term."""

import math

import pytest

torch = pytest.importorskip("torch")

from maskgen.recognition.training.heads import Head  # noqa: E402

PEOPLE = (0.0, 1.15, 2.0)
"""The direction of each person, in a plane."""
FACES = ((0.1, 0), (0.88, 0), (1.3, 0), (1.2, 1), (0.2, 1), (0.05, 2), (2.4, 2))
"""The direction of each face, and its person."""
LABELS = torch.tensor([label for _, label in FACES])


def in_plane(directions, length):
    return length * torch.stack([directions.cos(), directions.sin()], 1)


def set_up(kind):
    head = Head(kind, 2, 3).double()
    head.linear.weight.data = in_plane(torch.tensor(PEOPLE, dtype=torch.double), 3)
    return head, torch.tensor([face for face, _ in FACES], dtype=torch.double, requires_grad=True)


def test_curricularface_follows_its_formula_as_the_curriculum_advances():
    head, directions = set_up("curricularface")
    t, hard = 0.0, 0
    for _ in range(40):
        t = 0.99 * t + 0.01 * sum(math.cos(face - PEOPLE[y]) for face, y in FACES) / len(FACES)
        expected = 0.0
        for face, y in FACES:
            positive = math.cos(abs(face - PEOPLE[y]) + 0.5)
            others = [math.cos(face - person) for j, person in enumerate(PEOPLE) if j != y]
            negatives = [c if positive - c >= 0 else c * (t + c) for c in others]
            hard += sum(c > positive for c in others)
            total = sum(math.exp(64 * value) for value in (positive, *negatives))
            expected -= math.log(math.exp(64 * positive) / total) / len(FACES)
        loss = head.loss(in_plane(directions, 7), LABELS)
        assert loss.item() == pytest.approx(expected)
    assert 0 < hard < 40 * 2 * len(FACES)
    loss.backward()
    assert directions.grad.isfinite().all()
    head.eval().loss(in_plane(directions, 7), LABELS)
    assert head.state_dict()["curriculum"].item() == pytest.approx(t)


def test_sface_follows_its_formula_and_no_gradient_passes_its_sigmoids():
    head, directions = set_up("sface")
    expected, slopes = 0.0, []
    for face, y in FACES:
        slopes.append(0.0)
        for j, person in enumerate(PEOPLE):
            angle = abs(face - person)
            intra = 64 / (1 + math.exp(-80 * (angle - 0.9)))
            inter = 64 / (1 + math.exp(80 * (angle - 1.2)))
            weight = (-intra if j == y else inter) / len(FACES)
            expected += weight * math.cos(angle)
            slopes[-1] -= weight * math.sin(face - person)
    loss = head.loss(in_plane(directions, 7), LABELS)
    loss.backward()
    assert loss.item() == pytest.approx(expected)
    assert directions.grad.tolist() == pytest.approx(slopes, abs=1e-9)


@pytest.mark.parametrize("kind", ["curricularface", "sface"])
def test_a_face_is_scored_by_its_plain_cosines(kind):
    head, directions = set_up(kind)
    expected = 64 * (directions[:, None] - torch.tensor(PEOPLE, dtype=torch.double)).cos()
    torch.testing.assert_close(head(in_plane(directions, 7)), expected)
