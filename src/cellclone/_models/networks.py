"""The multilayer perceptron from which every network is built."""

from collections.abc import Callable, Sequence
from itertools import pairwise

from torch import nn


def perceptron(sizes: Sequence[int], after_hidden: Callable[[int], Sequence[nn.Module]]) -> nn.Sequential:
    """Stack linear layers from the input's size to the output's, with `after_hidden(size)` behind each hidden one."""
    layers: list[nn.Module] = []
    for n_inputs, n_outputs in pairwise(sizes[:-1]):
        layers += [nn.Linear(n_inputs, n_outputs), *after_hidden(n_outputs)]
    return nn.Sequential(*layers, nn.Linear(sizes[-2], sizes[-1]))
