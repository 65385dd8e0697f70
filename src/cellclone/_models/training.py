"""The training loop that every network shares."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor, nn

from .._settings import progress


def adam(
    parameters: Iterable[nn.Parameter], learning_rate: float | Tensor, device: torch.device, **options: Any
) -> torch.optim.Optimizer:
    """Return Adam with decoupled weight decay (Loshchilov and Hutter 2019), with all of its state on the device."""
    return torch.optim.AdamW(parameters, learning_rate, fused=True, capturable=device.type == "cuda", **options)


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
    """Run `step`, which updates the networks and returns one loss for each of `terms`, and give each epoch's means."""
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
