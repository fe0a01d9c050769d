"""Two processes on the CPU, joined by gloo on this machine's loopback."""

import os
import socket
import subprocess
import sys
from pathlib import Path

import pytest

torch = pytest.importorskip("torch")

from torch import nn  # noqa: E402

from maskgen.recognition.training.parallel.processes import Processes, join  # noqa: E402


def learn(processes):
    """Take two steps on this process's share of a batch, and return every tensor."""
    torch.manual_seed(0)
    network = nn.Sequential(
        nn.Sequential(nn.Conv2d(3, 4, 3), nn.BatchNorm2d(4), nn.ReLU()),
        nn.Flatten(), nn.Linear(16, 5), nn.BatchNorm1d(5),
    )  # fmt: skip
    optimizer, model = torch.optim.SGD(network.parameters(), 0.5), processes.parallel(network)
    share = slice(processes.rank, None, processes.size)
    for _ in range(2):
        inputs, labels = torch.randn(8, 3, 4, 4) + 3, torch.randint(5, (8,))
        optimizer.zero_grad()
        nn.functional.cross_entropy(model(inputs[share]), labels[share]).backward()
        optimizer.step()
    return network.state_dict() | {"outputs": network.eval()(inputs).detach()}


def be_a_rank():
    """Learn, and then fail in process 1, which lives on as a program that caught it would."""
    try:
        with join("cpu") as processes:
            torch.save(learn(processes), f"{processes.rank}.pt")
            if processes.rank:
                raise ValueError("its own fault")
            processes.sum(1)
    except Exception as error:
        print(f"{type(error).__name__}: {error}", flush=True)
        sys.stdin.read()


@pytest.fixture(scope="module")
def ranks(tmp_path_factory):
    """Return what each of two processes learned, and its error."""
    folder = tmp_path_factory.mktemp("ranks")
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        place = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(free.getsockname()[1])}
    place |= {"WORLD_SIZE": "2", "GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo"}
    place["PYTHONPATH"] = str(Path(__file__).parents[2])
    first, second = (
        subprocess.Popen(
            [sys.executable, __file__],
            cwd=folder,
            env=os.environ | place | {"RANK": rank, "LOCAL_RANK": rank},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )
        for rank in "01"
    )
    try:
        errors = [process.communicate(timeout=120)[0] for process in (first, second)]
    finally:
        first.kill()
        second.kill()
    return [torch.load(folder / f"{rank}.pt") for rank in "01"], errors


def test_two_processes_learn_what_one_does_from_the_whole_batch(ranks):
    for tensors in ranks[0]:
        alone = learn(Processes(torch.device("cpu")))
        torch.testing.assert_close(tensors, alone, atol=1e-4, rtol=1e-4)


def test_an_error_in_one_process_stops_the_other(ranks):
    assert "MaskgenError: another process of this run has stopped" in ranks[1][0]
    assert "ValueError: its own fault" in ranks[1][1]


if __name__ == "__main__":
    be_a_rank()
