"""Devices, threads, seeding, and network weights as plain arrays."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any, TypeVar

import numpy as np
import torch
from numpy.typing import NDArray
from torch import nn

from .._settings import logger

Item = TypeVar("Item")
Result = TypeVar("Result")

# More threads would only wait for Python's lock.
_MOST_WORKERS = 8


def _fault_of(gpu: torch.device) -> str | None:
    """Run a trial kernel and return its error. Torch also lists cards that its wheel has no kernels for."""
    try:
        square = torch.ones(2, 2, device=gpu)
        (square @ square).sum().item()
    except (RuntimeError, AssertionError) as error:
        return str(error).splitlines()[0]
    return None


def resolve_device(device: str | torch.device) -> torch.device:
    """Turn the `device` option into a device that works; "auto" takes a CUDA GPU if a trial kernel runs on it."""
    name = device if device != "auto" else "cuda" if torch.cuda.is_available() else "cpu"
    kind, _, index = str(name).partition(":")
    if kind not in ("cpu", "cuda") or not (index or "0").isdigit():
        raise ValueError(f"`device` must be 'auto', 'cpu', 'cuda' or 'cuda:N', not {device!r}.")
    if kind == "cpu":
        return torch.device("cpu")
    gpu = torch.device(name)
    fault = _fault_of(gpu) if int(index or 0) < torch.cuda.device_count() else "there is no such GPU"
    if fault is None:
        return gpu if index else torch.device("cuda", torch.cuda.current_device())
    if device != "auto":
        raise ValueError(f"Torch cannot run on `device={device!r}` ({fault}). Use `device='cpu'`.")
    logger.info("Torch cannot run on the GPU (%s), so the CPU is used.", fault)
    return torch.device("cpu")


@contextmanager
def seeded(seed: int, device: torch.device) -> Iterator[None]:
    """Seed torch for the block, and give the caller's random state back afterwards."""
    gpus = [device.index] if device.type == "cuda" else []
    with torch.random.fork_rng(devices=gpus), torch.enable_grad():
        torch.default_generator.manual_seed(seed)
        for gpu in gpus:
            torch.cuda.default_generators[gpu].manual_seed(seed)
        yield


@contextmanager
def one_torch_thread() -> Iterator[None]:
    """Run torch on one thread for the block. Small networks are faster so, and give the same result on any machine."""
    before = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(before)


def parallel_map(work: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    """Do NumPy `work` on every item, on as many threads as torch may use. Their number changes no result."""
    n_workers = min(torch.get_num_threads(), len(items), _MOST_WORKERS)
    if n_workers <= 1:
        return [work(item) for item in items]
    with ThreadPoolExecutor(n_workers) as pool:
        return list(pool.map(work, items))


def weights(network: nn.Module) -> dict[str, NDArray[Any]]:
    """Copy a network's state into arrays that hold no device and no code."""
    return {name: tensor.detach().cpu().numpy().copy() for name, tensor in network.state_dict().items()}


def load_weights(network: nn.Module, arrays: Mapping[str, Any]) -> None:
    """Fill a network from `weights`."""
    network.load_state_dict({name: torch.tensor(np.asarray(array)) for name, array in arrays.items()})
