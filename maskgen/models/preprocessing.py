"""How pixels become a network's input."""

import math
from dataclasses import dataclass, replace
from itertools import cycle
from typing import TYPE_CHECKING, Any

from maskgen.errors import SettingsError

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

Levels = float | tuple[float, ...]


@dataclass(frozen=True)
class Preprocessing:
    """What a model is given: `(pixels - mean) / std`. A field left at None is settled for you.

    Attributes:
        mean: for pixels from 0 to 255: one number, or one for each channel.
        std: the same. Where only one of the two is given, the other is the model's usual one.
        channels: "rgb" or "bgr", which is also the order of `mean` and `std`.
        size: the side of the input, for a model that does not fix it.

    >>> Preprocessing(mean=0, std=255, channels="bgr").describe()
    'BGR, (x - 0) / 255'
    """

    mean: Levels | None = None
    std: Levels | None = None
    channels: str | None = None
    size: int | None = None

    def __post_init__(self) -> None:
        for name, value in (("mean", self.mean), ("std", self.std)):
            numbers = _numbers(value)
            if value is not None and len(numbers) not in (1, 3):
                raise SettingsError(f"{name} takes one number or three, not {len(numbers)}")
            if not all(map(math.isfinite, numbers)):
                raise SettingsError(f"{name} must be finite, not {value}")
        if any(number <= 0 for number in _numbers(self.std)):
            raise SettingsError(f"std must be above 0, not {self.std}")
        if self.channels not in (None, "rgb", "bgr"):
            raise SettingsError(f"channels must be rgb or bgr, not {self.channels!r}")
        if self.size is not None and not 16 <= self.size <= 1024:
            raise SettingsError(f"the input size must be from 16 to 1024, not {self.size}")

    def over(self, mean: Levels, std: Levels) -> "Preprocessing":
        """Return a copy in which a model's usual `mean` and `std` fill what was left open."""
        return replace(
            self,
            mean=mean if self.mean is None else self.mean,
            std=std if self.std is None else self.std,
            channels=self.channels or "rgb",
        )

    def describe(self) -> str:
        """Return the formula in one line."""
        mean, std = (",".join(f"{n:g}" for n in _numbers(v)) for v in (self.mean, self.std))
        return f"{str(self.channels).upper()}, (x - {mean}) / {std}"

    def apply(self, faces: "NDArray[np.uint8]") -> "NDArray[np.float32]":
        """Turn `faces`, (N, H, W, 3) RGB pixels, into (N, 3, H, W) inputs."""
        import numpy as np

        ordered = faces[..., ::-1] if self.channels == "bgr" else faces
        batch = ordered.transpose(0, 3, 1, 2).astype(np.float32, order="C")
        batch -= np.array(self.mean, np.float32).reshape(-1, 1, 1)
        batch /= np.array(self.std, np.float32).reshape(-1, 1, 1)
        return batch

    def apply_to_tensor(self, faces: Any) -> Any:
        """The same for `faces` as a (N, 3, H, W) tensor of RGB floats. The result is a copy."""
        batch = faces.flip(1) if self.channels == "bgr" else faces.clone()
        levels = zip(cycle(_numbers(self.mean)), cycle(_numbers(self.std)))
        for channel, (mean, std) in zip(batch.unbind(1), levels, strict=False):
            channel.sub_(mean).div_(std)
        return batch


def _numbers(value: Levels | None) -> tuple[float, ...]:
    if value is None:
        return ()
    return tuple(value) if isinstance(value, tuple | list) else (value,)
