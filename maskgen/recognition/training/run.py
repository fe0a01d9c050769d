"""The folder of a training run or a study, and the data that it was begun with."""

import json
import shutil
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import torch

from maskgen import __version__
from maskgen.errors import MaskgenError
from maskgen.files import atomic, read_text, write_bytes
from maskgen.jobs.folder import RunFolder
from maskgen.jobs.manifest import MANIFEST
from maskgen.jobs.progress import Progress
from maskgen.masking.masker import Masker
from maskgen.models.cbam.checkpoint import first_weights, initialise
from maskgen.models.cbam.network import Network
from maskgen.recognition.settings import DataSettings, TrainSettings
from maskgen.recognition.training.cache import cached_crops, describe_data, file_digest
from maskgen.recognition.training.crops import Crops
from maskgen.recognition.training.distil.teacher import source_name

_ALIGNED_BY = f"maskgen {__version__}"


class Run:
    """A new folder, or one from the same command with the same settings."""

    def __init__(
        self, path: Path, command: str, settings: TrainSettings, data: DataSettings, **more: Any
    ) -> None:
        """The folder is untouched before `folder.lock()`. `more` are further settings."""
        init = settings.init and f"sha256:{file_digest(first_weights(settings.init))}"
        if settings.init:  # a start that does not fit is refused before any photo is aligned
            with torch.random.fork_rng(devices=[]):
                initialise(Network(settings.architecture), settings.init)
        portable = replace(
            settings,
            rate=settings.peak_rate,
            init=init,
            teacher=settings.teacher and source_name(settings.teacher),
        )
        record: dict[str, Any] = asdict(portable) | {"mask": Masker(settings.mask).record()}
        # After an upgrade, `align` still checks that the faces are the same.
        self.folder = RunFolder(
            path, command, record | describe_data(data) | more, settings.seed, any_version=True
        )
        self.data, self.needs_people = data, not settings.teacher

    def align(
        self,
        images: Path,
        cache: Path | None,
        jobs: int | None,
        progress: Progress,
        finished: bool = False,
    ) -> Crops:
        """Return the crops, once they are known to be those of any earlier part of the run."""
        path, earlier = self.folder.path, self.folder.path / "data.json"
        if cache and cache.resolve().is_relative_to(path) and not earlier.exists():
            self.folder.start()  # or a rerun would take the cache for the user's own files
        before = set(self.folder.state.iterdir())
        cache = cache or self.folder.state
        crops = cached_crops(images, cache, self.data, jobs, progress, self.needs_people)
        text = read_text(earlier) if earlier.exists() else crops.digest
        # Another version aligns the same photos otherwise. Its model can still be exported.
        if crops.digest not in text and not (finished and _ALIGNED_BY not in text):
            for made in set(self.folder.state.iterdir()) - before:
                shutil.rmtree(made)
            raise MaskgenError(
                f"{path} was trained on other faces than {images} now gives: restore the images "
                "and the version of maskgen, or choose another output folder"
            )
        return crops

    def begin(self, crops: Crops) -> None:
        """Bind the folder to its settings and data. Until now, a mistake in them cost nothing."""
        self.folder.start()
        record = {"digest": crops.digest, "counts": dict(crops.counts), "people": crops.people}
        record["aligned_by"] = _ALIGNED_BY
        write_bytes(self.folder.path / "data.json", json.dumps(record, indent=1).encode())
        with atomic(self.folder.manifest) as temporary:
            shutil.copyfile(crops.folder / MANIFEST, temporary)
