"""Compare maskgen's CPU scoring with the same network in eager fp32.

    python benchmarks/training_scoring.py [--model FILE --dataset FOLDER [--pairs FILE]]

Speed does not depend on the weights, so without --model an untrained CBAM-ResNet50 is timed.
Accuracy is compared only for a trained model, on a data set that `eval-pairs` reads. On a CPU
without bf16, its arithmetic is emulated for that comparison.
"""

import argparse
import statistics
import time
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch.overrides import TorchFunctionMode

from maskgen import evaluate_pairs
from maskgen.models.cbam import checkpoint
from maskgen.models.cbam.inference import Scorer
from maskgen.models.cbam.network import Network
from maskgen.models.embedder import EmbedFunction
from maskgen.recognition import Architecture


class WideProducts(TorchFunctionMode):
    """Multiply bf16 as the hardware does: exact products, sums in fp32, and one rounding."""

    def __torch_function__(
        self, function: Any, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        if function not in (torch.conv2d, torch.nn.functional.linear):
            return function(*args, **kwargs or {})
        wide = [arg.float() if isinstance(arg, torch.Tensor) else arg for arg in args]
        return function(*wide, **kwargs or {}).to(args[0].dtype)


def emulated_bf16(network: Network) -> EmbedFunction:
    with patch("maskgen.models.cbam.inference.half_precision", return_value=torch.bfloat16):
        scorer = Scorer(network, torch.device("cpu"), half=True)

    def embed(faces: np.ndarray) -> np.ndarray:
        with WideProducts():
            return scorer(faces)

    return embed


def score(embed: EmbedFunction, dataset: Path, pairs: Path | None) -> tuple[float, torch.Tensor]:
    """Return the 10-fold accuracy, and every embedding that went into it."""
    seen = []

    def keeping(faces: np.ndarray) -> ArrayLike:
        seen.append(embed(faces))
        return seen[-1]

    return evaluate_pairs(dataset, keeping, pairs).accuracy, torch.tensor(np.concatenate(seen))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", type=Path)
    parser.add_argument("--dataset", type=Path)
    parser.add_argument("--pairs", type=Path)
    parser.add_argument("--faces", type=int, default=128)
    parser.add_argument("--rounds", type=int, default=7)
    args = parser.parse_args()
    if args.dataset and not args.model:
        parser.error("--dataset needs --model: random weights are never scored")
    network = checkpoint.load(args.model)[0] if args.model else Network(Architecture()).eval()

    @torch.inference_mode()
    def eager(faces: np.ndarray) -> np.ndarray:
        batch = torch.tensor(faces).permute(0, 3, 1, 2).contiguous()
        return torch.cat([network(part) for part in batch.split(32)]).numpy()

    cpu = torch.device("cpu")
    fast = Scorer(network, cpu, half=True)
    ways = {
        "eager fp32": eager,
        "maskgen in fp32": Scorer(network, cpu),
        f"maskgen ({fast.precision})": fast,
    }
    faces = np.random.default_rng(0).integers(256, size=(args.faces, 112, 112, 3), dtype=np.uint8)
    seconds: dict[str, list[float]] = {name: [] for name in ways}
    for _ in range(args.rounds + 1):  # in turn, so that all meet the same load; the first warms up
        for name, embed in ways.items():
            start = time.perf_counter()
            embed(faces)
            seconds[name].append(time.perf_counter() - start)
    shape = network.architecture
    print(f"{shape.name}, crop {shape.crop}, {torch.get_num_threads()} threads")
    medians = {name: statistics.median(times[1:]) for name, times in seconds.items()}
    for name, median in medians.items():
        ratio = medians["eager fp32"] / median
        print(f"{name:24} {1000 * median / args.faces:6.2f} ms a face  {ratio:.2f}×")
    if fast.precision == "float32":
        del ways["maskgen in fp32"]
        ways["maskgen (emulated bf16)"] = emulated_bf16(network)
    exact = None
    for name, embed in ways.items() if args.dataset else ():
        accuracy, embeddings = score(embed, args.dataset, args.pairs)
        exact = embeddings if exact is None else exact
        cosine = torch.cosine_similarity(embeddings, exact).mean()
        print(f"{name:24} {accuracy:6.2f}%  mean cosine to eager fp32 {cosine:.4f}")


if __name__ == "__main__":
    main()
