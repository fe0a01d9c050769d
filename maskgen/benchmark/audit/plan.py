"""Settle what an audit needs before any model runs, and measure it afterwards."""

import numpy as np

from maskgen.benchmark.audit.all_pairs import all_pairs
from maskgen.benchmark.audit.catalogue import catalogue
from maskgen.benchmark.audit.groups import group_pairs
from maskgen.benchmark.audit.identify import identify, plan_search
from maskgen.benchmark.audit.intervals import Figures
from maskgen.benchmark.audit.rates import FEWEST_NEGATIVES
from maskgen.benchmark.audit.vectors import Embedded
from maskgen.benchmark.datasets.open import Benchmark
from maskgen.benchmark.settings import EvalSettings
from maskgen.errors import MaskgenError


class Audit:
    """A benchmark's people, groups and gallery. What cannot be measured is refused here."""

    def __init__(self, benchmark: Benchmark, settings: EvalSettings, has_baseline: bool) -> None:
        self.images = images = catalogue(benchmark, settings.person)
        self.groups = group_pairs(settings.by, benchmark, images)
        self._search = plan_search(images, has_baseline) if settings.identify else None
        self._all_pairs = settings.all_pairs
        if settings.all_pairs:
            images.need_names("--all-pairs")
            sizes = np.bincount(images.person)
            if (negatives := (sizes.sum() ** 2 - sizes @ sizes) // 2) < FEWEST_NEGATIVES:
                raise MaskgenError(
                    f"the images in {benchmark.path} give {negatives} different-person pairs, and "
                    f"a false match rate of 1% needs {FEWEST_NEGATIVES}: leave out --all-pairs"
                )

    def measure(self, seen: Embedded, bare: Embedded | None) -> tuple[Figures, Figures]:
        """Return the `all_pairs` and `identification` that were asked for: here, and when bare."""
        here: Figures = {}
        clean: Figures = {}
        if self._all_pairs:
            if bare:
                clean["all_pairs"] = all_pairs(self.images, bare, split=False)
            here["all_pairs"] = all_pairs(self.images, seen, clean.get("all_pairs"))
        if self._search:
            if bare:
                clean["identification"] = identify(self.images, self._search, bare, bare)
            here["identification"] = identify(self.images, self._search, bare or seen, seen)
        return here, clean
