"""Time both methods on a CUDA GPU, as they are and with each step as a captured graph, and on the same machine's CPU.

CELLCLONE_DATA=... python benchmarks/devices.py
"""

import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from unittest.mock import patch

import anndata as ad
import pandas as pd
import torch
from _harness import hardware, load
from dacal_scale import blended
from torch import Tensor

import cellclone as cc
from cellclone._models import training
from cellclone._models.dacal import denoising, paper
from cellclone._models.scgal import embedding

# Libraries allocate their state in the first steps, which therefore cannot be captured.
_WARM_UP_STEPS = 3


class CapturedStep:
    """Replay a step as one CUDA graph, since small networks are bound by kernel launches.

    The step must draw its minibatch on the device, keep its shapes, and never read a value back.
    """

    def __init__(self, step: Callable[[], Tensor], device: torch.device) -> None:
        self.step, self.device, self.calls = step, device, 0
        self.stream, self.graph = torch.cuda.Stream(device), torch.cuda.CUDAGraph()

    def __call__(self) -> Tensor:
        self.calls += 1
        with torch.cuda.device(self.device):
            if self.calls <= _WARM_UP_STEPS:
                self.stream.wait_stream(torch.cuda.current_stream())
                with torch.cuda.stream(self.stream):
                    self.losses = self.step().detach()
                torch.cuda.current_stream().wait_stream(self.stream)
                return self.losses
            if self.calls == _WARM_UP_STEPS + 1:
                with torch.cuda.graph(self.graph, stream=self.stream):
                    self.losses = self.step().detach()
            self.graph.replay()
        return self.losses


@contextmanager
def captured() -> Iterator[None]:
    """Make every network train on a captured graph."""

    def train(step, *arguments, device, **options):
        return training.train(CapturedStep(step, device), *arguments, device=device, **options)

    with ExitStack() as stack:
        for module in (denoising, paper, embedding):
            stack.enter_context(patch.object(module, "train", train))
        yield


def types(adata: ad.AnnData, **options):
    def run(device: str) -> tuple[pd.Series, pd.Series]:
        cc.tl.dacal(adata, batch_key="batch", device=device, **options)
        return adata.obs["cell_type"], adata.obs["dacal"]

    return run


def clones(n_cells: int, **options):
    tumour = cc.datasets.simulate_clones(n_cells=n_cells, n_rna_cells=1000)

    def run(device: str) -> tuple[pd.Series, pd.Series]:
        cc.tl.scgal(tumour, device=device, **options)
        return tumour["dna"].obs["clone"], tumour["dna"].obs["scgal"]

    return run


def timed(case: str, run) -> None:
    """Print the faster of two runs in each way, and whether they gave the same labels."""
    for way, device in {"GPU": "cuda", "GPU, captured": "cuda", "CPU": "cpu"}.items():
        seconds, labels = [], []
        with captured() if "captured" in way else nullcontext():
            for _ in range(2):
                start = time.perf_counter()
                truth, found = run(device)
                seconds.append(time.perf_counter() - start)
                labels.append(found)
        same = "the same" if labels[0].equals(labels[1]) else "other"
        print(f"{case}, {way}: {min(seconds):.1f} s, ARI {cc.metrics.ari(truth, found):.2f}, {same} labels again")


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    cc.settings.progress = False
    print(hardware(), torch.cuda.get_device_name(), f"torch {torch.__version__}", sep="; ")
    timed("tl.scgal, 1,000 cells with RNA", clones(1000))
    timed("tl.dacal, 6,425 cells", types(load("rna/pancreas_multi")))
    timed("The same, 10 epochs of the paper preset", types(load("rna/pancreas_multi"), preset="paper", max_epochs=10))
    timed("tl.dacal, 100,000 cells", types(ad.read_h5ad(blended(100_000))))
    timed("tl.dacal, 1,000,000 cells from disk", types(cc.io.read_backed(blended(1_000_000))))
