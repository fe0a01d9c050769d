"""The study's tables: which model fills each cell, and the paper's figure for it."""

from dataclasses import dataclass, replace

from maskgen.models.cbam.architecture import ATTENTIONS
from maskgen.recognition.settings import StudySettings

CASES = {1: (True, "masked"), 2: (True, "clean"), 3: (False, "masked"), 4: (False, "clean")}
"""For each case: whether training is masked, and how the test faces look."""
BEST_CROPS = {1: 0.9, 2: 0.7, 3: 0.7, 4: 0.9}
"""The paper's choices, so that none is picked on our test faces. Case 4 takes case 1's."""


@dataclass(frozen=True)
class Variant:
    """One model of the study. `repeat` is added to the seed of its training."""

    attention: str
    crop: float | None
    masked: bool
    head: str = "softmax"
    """A head, or "pdsn" for the CosFace model less the features that masks corrupt."""
    repeat: int = 0

    @property
    def name(self) -> str:
        """The name of its folder."""
        crop = "uncut" if self.crop is None else f"crop{self.crop:g}"
        name = f"{self.attention}-{self.head}-{crop}-{'masked' if self.masked else 'clean'}"
        return f"{name}-repeat{self.repeat}" if self.repeat else name

    @property
    def trunk(self) -> "Variant":
        """The model that it is made from, which is itself unless it is PDSN."""
        return replace(self, head="cosface") if self.head == "pdsn" else self


@dataclass(frozen=True)
class Cell:
    """One accuracy: a model, the look of the test faces, and the paper's figure if it has one."""

    variant: Variant
    test: str
    paper: float | None


@dataclass(frozen=True)
class Table:
    title: str
    corner: str
    rows: dict[str, dict[str, Cell]]
    seeds: int = 1


Results = dict[Variant, dict[str, float]]
VERIFIER = Variant("cbam", None, True)
"""The model that Table 3 scores."""

# The accuracies published by Li et al., on 150 people of CASIA-WebFace.
_PAPER_UNCUT = {
    "none": (85.925, 41.925, 43.329, 94.211),
    "bam": (87.725, 45.292, 43.721, 94.327),
    "se": (85.526, 44.122, 43.444, 94.376),
    "cbam": (88.5, 46.828, 43.689, 94.411),
    "cosface": (87.906, 45.372, 43.551, 94.761),
    "arcface": (88.01, 45.494, 44.012, 94.812),
    "pdsn": (91.421, 69.426, 62.914, 94.794),
}
_PAPER_BOTH = (91.525, 86.853, 81.421, 92.612)
_PAPER_SWEEP = {  # cases 1 to 3 with CBAM, then without attention
    0.4: (80.066, 80.122, 74.929, 79.423, 77.426, 74.162),
    0.5: (82.152, 82.796, 76.962, 81.547, 79.206, 75.124),
    0.55: (83.371, 83.906, 79.12, 82.169, 79.461, 77.426),
    0.6: (84.293, 85.507, 81.25, 83.962, 81.427, 80.012),
    0.65: (85.263, 85.976, 82.01, 83.991, 82.529, 80.602),
    0.7: (85.461, 86.853, 82.533, 84.101, 83.121, 81.421),
    0.75: (87.292, 86.211, 81.439, 85.264, 82.112, 80.042),
    0.8: (89.163, 85.843, 81.359, 85.921, 82.011, 79.429),
    0.85: (89.31, 85.162, 80.101, 86.796, 81.864, 78.926),
    0.9: (91.529, 84.497, 76.348, 87.063, 81.519, 75.42),
    0.95: (91.01, 82.969, 75.912, 86.977, 80.974, 74.194),
    1.0: (90.95, 80.01, 74.606, 86.539, 80.112, 73.12),
    1.1: (90.212, 77.212, 71.421, 86.32, 76.421, 69.521),
    1.2: (89.492, 73.012, 66.437, 86.101, 73.112, 64.421),
}
_LABELS = {"none": "Baseline", "bam": "BAM", "se": "SE", "cbam": "CBAM"}
SWEEPS = {"cbam": "Cropping with CBAM (Table 4)", "none": "Cropping without attention (Table 5)"}
COMPARISON = "Comparison (Table 6)"


def _cell(case: int, attention: str, crop: float | None = None, head: str = "softmax") -> Cell:
    masked, test = CASES[case]
    paper = None
    if crop is None:
        paper = _PAPER_UNCUT[attention if head == "softmax" else head][case - 1]
    elif crop in _PAPER_SWEEP and case < 4:
        paper = _PAPER_SWEEP[crop][case - 1 + 3 * (attention == "none")]
    variant = Variant(attention, crop, masked, head)
    # Where no face wears a mask, PDSN discards nothing.
    return Cell(variant.trunk if case == 4 else variant, test, paper)


def _attentions(case: int) -> dict[str, Cell]:
    return {_LABELS[attention]: _cell(case, attention) for attention in ATTENTIONS}


def _comparison(case: int) -> dict[str, Cell]:
    both = _cell(case, "cbam", BEST_CROPS[case])
    return _attentions(case) | {
        "CosFace": _cell(case, "none", head="cosface"),
        "ArcFace": _cell(case, "none", head="arcface"),
        "PDSN": _cell(case, "none", head="pdsn"),
        "CBAM and crop": Cell(both.variant, both.test, _PAPER_BOTH[case - 1]),
    }


def plan(study: StudySettings) -> list[Table]:
    """Return the tables of the chosen parts. Their cells say which models to train."""
    tables = []
    if "headline" in study.parts:
        rows = {
            label: {f"Case {case}": _cell(case, "cbam", crop) for case in CASES}
            for label, crop in (("0.7", 0.7), ("Uncut", None))
        }
        tables.append(Table("The gain from cropping, with CBAM", "Crop (L)", rows, study.seeds))
    if "attention" in study.parts:
        rows = {f"Case {case}": _attentions(case) for case in CASES}
        tables.append(Table("Attention (Table 1)", "", rows))
    if "plain" in study.parts:
        cells = {name: Cell(c.variant, c.test, None) for name, c in _attentions(4).items()}
        tables.append(Table("Attention, with no masks drawn (Table 2)", "", {"Accuracy": cells}))
    if "cropping" in study.parts:
        crops = {f"{crop:g}": crop for crop in sorted(study.crops)} | {"Uncut": None}
        for attention, title in SWEEPS.items():
            rows = {
                label: {f"Case {case}": _cell(case, attention, crop) for case in (1, 2, 3)}
                for label, crop in crops.items()
            }
            tables.append(Table(title, "Crop (L)", rows))
    if "comparison" in study.parts:
        tables.append(Table(COMPARISON, "", {f"Case {c}": _comparison(c) for c in CASES}))
    return tables


def variants(tables: list[Table]) -> list[Variant]:
    """Return the models that the tables need, in their order."""
    return list(
        dict.fromkeys(
            replace(variant, repeat=repeat)
            for table in tables
            for repeat in range(table.seeds)
            for row in table.rows.values()
            for cell in row.values()
            for variant in (cell.variant.trunk, cell.variant)
        )
    )
