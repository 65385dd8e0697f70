"""Summarise expression by cluster, rank each cluster's marker genes, and name clusters from known markers."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse, stats

from .._arrays.labels import indicator
from .._arrays.normalise import normalise_total
from .._arrays.sampling import probe_rows
from .._arrays.variable_genes import SEURAT_DEPTH, choose_depth
from .cells import Cells

Floats = NDArray[np.float64]

# Added to means, so that a gene which is absent from the other cells does not get an infinite fold change.
_PSEUDOCOUNT = 0.01
# A marker is on where it has this share of its highest level. Ambient RNA stays below it.
_ON_LEVEL = 0.2
_LEAST_DETECTED_SHARE, _LEAST_DETECTED_CELLS = 0.05, 3


def typical_depth(cells: Cells[sparse.csr_array]) -> float:
    """Return the total to which cells are scaled: their median, at most 10,000."""
    probe = cells.read(probe_rows(cells.shape[0], 256))
    return choose_depth(probe[np.diff(probe.indptr) > 0], "default") if probe.nnz else SEURAT_DEPTH


@dataclass(frozen=True)
class GroupSums:
    """Sums over cells, as groups by genes, of normalised values, their logs, the logs' squares and detections."""

    sizes: Floats
    values: Floats
    logs: Floats
    squares: Floats
    detected: Floats

    @classmethod
    def of(cls, cells: Cells[sparse.csr_array], groups: NDArray[np.integer], depth: float) -> "GroupSums":
        """Read all cells once. Those of group -1, and those without counts, are left out."""
        n_groups = int(groups.max()) + 1
        sizes, sums = np.zeros(n_groups), np.zeros((4, n_groups, cells.shape[1]))
        for rows, counts in cells.blocks():
            codes = np.where(np.diff(counts.indptr) > 0, groups[rows], -1)
            members = indicator(codes + 1, n_groups + 1)[1:]
            values = normalise_total(counts, depth)
            logs = values.log1p()
            sizes += members.sum(axis=1)
            for total, part in zip(sums, (values, logs, logs.power(2), values.sign()), strict=True):
                total += (members @ part).toarray()
        return cls(sizes[:, None], *sums)

    def pooled(self, members: NDArray[np.bool_]) -> "GroupSums":
        """Add up the groups that `members` marks, into one."""
        return GroupSums(*(sums[members].sum(axis=0) for sums in vars(self).values()))

    @property
    def mean_log(self) -> Floats:
        """The mean of log(1 + value)."""
        return self.logs / np.maximum(self.sizes, 1)

    @property
    def variance(self) -> Floats:
        """The variance of log(1 + value)."""
        return np.maximum(self.squares - self.logs * self.mean_log, 0) / np.maximum(self.sizes - 1, 1)


def contrast(inside: GroupSums, outside: GroupSums, *, overestimate_variance: bool) -> pd.DataFrame:
    """Compare one pooled group with another in every gene, with Welch's t-test on the logs.

    The score is the difference of the mean logs times their log ratio, which is Jeffreys' divergence between two
    Poisson rates. It takes both to be large, so neither a ribosomal gene nor a barely detected one leads.
    """
    ours, theirs = inside.mean_log + _PSEUDOCOUNT, outside.mean_log + _PSEUDOCOUNT
    ratio = (inside.values / inside.sizes + _PSEUDOCOUNT) / (outside.values / outside.sizes + _PSEUDOCOUNT)
    n_outside = inside.sizes if overestimate_variance else outside.sizes
    with np.errstate(divide="ignore", invalid="ignore"):
        test = stats.ttest_ind_from_stats(
            ours, np.sqrt(inside.variance), inside.sizes, theirs, np.sqrt(outside.variance), n_outside, equal_var=False
        )
    return pd.DataFrame(
        {
            "score": (ours - theirs) * np.abs(np.log(ours / theirs)),
            "log2_fold_change": np.log2(ratio),
            "share": inside.detected / inside.sizes,
            "share_rest": outside.detected / outside.sizes,
            "p_value": np.nan_to_num(test.pvalue, nan=1.0),
        }
    )


def best_names(sums: GroupSums, markers: Mapping[str, NDArray[np.intp]]) -> list[str | None]:
    """Give each group the name whose markers, as columns of `sums`, fit it best, or `None`.

    A marker is on in a group that detects it and has a fifth of its highest level, provided that it is off in some
    other group. A name fits if most of its markers are on. More markers, nearer to their highest level, fit better.
    """
    levels = np.expm1(sums.mean_log)
    detected = sums.detected >= np.maximum(_LEAST_DETECTED_SHARE * sums.sizes, _LEAST_DETECTED_CELLS)
    highest = np.where(detected, levels, 0).max(axis=0)
    relative = np.minimum(levels / np.where(highest > 0, highest, np.inf), 1)
    high = relative >= _ON_LEVEL
    on = high & detected & ~high.all(axis=0)
    fits = np.zeros((len(levels), len(markers) + 1))
    for place, genes in enumerate(markers.values()):
        evidence = (relative * on)[:, genes].sum(axis=1) / np.sqrt(len(genes))
        fits[:, place] = np.where(on[:, genes].mean(axis=1) > 0.5, evidence, 0)
    runner_up, best = np.sort(fits, axis=1)[:, -2:].T
    names = list(markers)
    return [names[place] if clear else None for place, clear in zip(fits.argmax(axis=1), best > runner_up, strict=True)]
