"""The training loop that every network shares."""

from collections.abc import Callable, Iterable, Sequence

import numpy as np
import pandas as pd
import torch
from torch import Tensor, nn

from .._settings import progress

# Libraries allocate their state in the first steps, which therefore cannot be captured.
_WARM_UP_STEPS = 3


def adam(
    parameters: Iterable[nn.Parameter],
    learning_rate: float | Tensor,
    device: torch.device,
    *,
    betas: tuple[float, float] = (0.9, 0.999),
    weight_decay: float = 0.0,
) -> torch.optim.Optimizer:
    """Return Adam with decoupled weight decay (Loshchilov and Hutter 2019), in the form that `train` can capture."""
    return torch.optim.AdamW(
        parameters, learning_rate, betas, weight_decay=weight_decay, fused=True, capturable=device.type == "cuda"
    )


class _CapturedStep:
    """Replay a step as one CUDA graph, since small networks are bound by kernel launches."""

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


def train(
    step: Callable[[], Tensor],
    terms: Sequence[str],
    *,
    epochs: int,
    steps_per_epoch: int,
    device: torch.device,
    description: str,
    before_epoch: Callable[[int], None] | None = None,
) -> pd.DataFrame:
    """Run `step`, which updates the networks and returns one loss for each of `terms`, and give each epoch's means.

    On a GPU the step is captured. It must then draw its minibatch on the device, keep its shapes, never read a value
    back, and take whatever changes between epochs from tensors that `before_epoch` edits in place.
    """
    if device.type == "cuda":
        step = _CapturedStep(step, device)
    history = np.empty((epochs, len(terms)))
    for epoch in progress(range(epochs), description):
        if before_epoch is not None:
            before_epoch(epoch)
        total = torch.zeros(len(terms), device=device)
        for _ in range(steps_per_epoch):
            total += step().detach()
        history[epoch] = total.cpu().numpy() / steps_per_epoch
        if broken := [term for term, loss in zip(terms, history[epoch], strict=True) if not np.isfinite(loss)]:
            raise ValueError(
                f"The {broken[0]} loss stopped being finite in epoch {epoch + 1}. Try a lower `learning_rate`."
            )
    return pd.DataFrame(history, columns=list(terms))
