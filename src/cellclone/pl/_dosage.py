"""Expression against copy number along the genome."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator
from mudata import MuData
from numpy.typing import NDArray

from .._arrays.labels import indicator
from .._arrays.normalise import scale_rows
from .._data.clones import current_clones
from .._data.expression import Expression
from .._data.fits import fit_behind
from .._data.gene_bins import bins_of_genes
from .._data.labels import read_labels
from .._data.modalities import modality
from .._data.options import check_count
from .._genome.coordinates import coordinates, genome_order
from ._canvas import Canvas
from ._colors import INK, MISSING, RULE, label_colors
from ._genome_axis import GenomeAxis
from ._legends import add_key
from ._tracks import name_track, track_names

_LEAST_COUNTS, _FITTING_STEPS = 20, 5


def _mean_shares(expression: Expression, labels: pd.Categorical) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Return each gene's mean share of a cell's counts in each clone, and its total count."""
    shares, totals = np.zeros((len(labels.categories), expression.shape[1])), np.zeros(expression.shape[1])
    for rows, counts in expression.blocks():
        codes = labels.codes[rows]
        counts = counts[codes >= 0]
        if counts.shape[0]:
            relative = scale_rows(counts, 1 / np.maximum(counts.sum(axis=1), 1))
            shares += (indicator(codes[codes >= 0], len(shares)) @ relative).toarray()
            totals += counts.sum(axis=0)
    return shares / labels.value_counts().to_numpy()[:, None], totals


def _predicted_shares(
    states: NDArray[np.floating], overall: NDArray[np.floating], sizes: NDArray[np.integer]
) -> NDArray[np.floating]:
    """Return shares that follow the states and average to `overall`. Being shares, they ignore a genome doubling."""
    predicted = states
    for _ in range(_FITTING_STEPS):
        predicted = predicted * overall / np.average(predicted, axis=0, weights=sizes)
        predicted /= predicted.sum(axis=1, keepdims=True)
    return predicted


def _windows(chromosome: NDArray[np.integer], size: int) -> NDArray[np.intp]:
    """Return the first gene of each window, cutting each chromosome into equal windows of about `size` genes."""
    _, first, lengths = np.unique(chromosome, return_index=True, return_counts=True)
    return np.concatenate(
        [
            np.linspace(start, start + length, max(1, round(length / size)), endpoint=False).astype(np.intp)
            for start, length in zip(first, lengths, strict=True)
        ]
    )


def _log_ratios(
    levels: NDArray[np.floating], sizes: NDArray[np.integer], weights: NDArray[np.floating], first: NDArray[np.intp]
) -> NDArray[np.float64]:
    """Compare each clone's levels with the mean of all cells, gene by gene, and average the ratios in windows."""
    overall = np.average(levels, axis=0, weights=sizes)
    ratios = np.divide(levels, overall, out=np.ones(levels.shape), where=overall > 0)
    return np.log2(
        np.maximum(np.add.reduceat(ratios * weights, first, axis=1) / np.add.reduceat(weights, first), 1 / 8)
    )


def dosage(
    mdata: MuData,
    clone_key: str = "scgal",
    *,
    rna_key: str | None = None,
    window: int = 30,
    chromosomes: str | int | Sequence[str | int] | None = None,
    dna_mod: str = "dna",
    rna_mod: str = "rna",
    layer: str | None = None,
    rna_layer: str | None = None,
    ax: Axes | None = None,
    show: bool | None = None,
) -> dict[str, Axes] | None:
    """Draw each clone's expression along the genome, against what its copy numbers predict.

    Both are log2 ratios to the mean of all assigned RNA cells, averaged in windows of neighbouring genes. Dots on the
    line mean that expression follows dosage in full, and dots between the line and zero that it follows in part. The
    cells were assigned by this same expression, so agreement shows what the assignment rests on, and does not prove it.

    Parameters
    ----------
    mdata
        Copy numbers, and expression with gene coordinates, after :func:`~cellclone.tl.assign_clones`.
    clone_key
        The column of the DNA's `obs` with the clones.
    rna_key
        The column of the RNA's `obs` with the same clones, if it has another name.
    window
        The number of genes in a window.
    chromosomes
        The chromosomes to show, if not all.
    dna_mod, rna_mod
        The modalities.
    layer, rna_layer
        The layers with the copy numbers and the expression. By default they are those that were fitted, or else `X`.
    ax
        The subplot to divide into panels, instead of a new figure.
    show
        Whether to show the figure. By default it is shown unless `ax` is given.

    Returns
    -------
    The axes of each clone that has RNA cells, unless the figure is shown.

    Examples
    --------
    >>> import cellclone as cc
    >>> mdata = cc.datasets.simulate_clones(n_cells=100, n_rna_cells=200)
    >>> axes = cc.pl.dosage(mdata, "clone", show=False)
    """
    if not isinstance(mdata, MuData):
        raise TypeError("This plot needs both DNA and RNA. Join them with `cc.pp.combine` first.")
    check_count("window", window)
    dna, rna = modality(mdata, dna_mod, "dna_mod"), modality(mdata, rna_mod, "rna_mod")
    clones = current_clones(dna, clone_key, layer)
    rna_key = rna_key or clone_key
    names = [name for name in track_names(rna, rna_key, "cc.tl.assign_clones") if name in clones.names]
    if not names:
        raise ValueError(
            f"No label in the RNA's obs[{rna_key!r}] is one of the clones {clones.names}. Run `cc.tl.assign_clones`."
        )
    labels = read_labels(mdata, rna_mod, rna_key).set_categories(names)
    expression = Expression(rna, *fit_behind(rna, rna_key).matrix(rna_layer, option="rna_layer"), option="rna_layer")
    found = bins_of_genes(dna, clones.copies.var, expression.var, rna.uns.get("genome"))
    places = coordinates(expression.var)
    assert places is not None
    genome = GenomeAxis(clones.bins, chromosomes)
    states = clones.states[[clones.names.index(name) for name in names]][:, found]
    shares, totals = _mean_shares(expression, labels)
    usable = (found >= 0) & (totals >= _LEAST_COUNTS) & np.isfinite(states).all(axis=0)
    if not usable.any():
        raise ValueError(f"No gene has a copy number and {_LEAST_COUNTS} counts in the assigned cells.")
    genes = genome_order(places)
    genes = genes[usable[genes]]
    sizes, shares, states = labels.value_counts().to_numpy(), shares[:, genes], np.maximum(states[:, genes], 0.1)
    shares /= np.maximum(shares.sum(axis=1, keepdims=True), 1e-12)
    predicted = _predicted_shares(states, np.average(shares, axis=0, weights=sizes), sizes)
    # Weak genes count for less, but no strong gene rules its window.
    weights = np.minimum(totals[genes], np.quantile(totals[genes], 0.75))
    first = _windows(places["chromosome"].cat.codes.to_numpy()[genes], window)
    seen, expected = (_log_ratios(levels, sizes, weights, first) for levels in (shares, predicted))
    starts, ends = genome.spans(places.iloc[genes])
    left, right = starts[first], np.maximum.reduceat(ends, first)
    reach = max(0.5, 1.15 * np.abs([seen, expected])[..., np.isfinite(left)].max(initial=0))

    colors = label_colors(mdata, dna_mod, clone_key)
    canvas = Canvas(ax, [6], [0.9 if len(names) < 8 else 0.55] * len(names), pad=0.03)
    for clone, (panel, name) in enumerate(zip(canvas.panels, names, strict=True)):
        genome.draw(panel, names=name == names[-1], color=RULE)
        panel.axhline(0, color=MISSING, linewidth=0.5)
        panel.scatter((left + right) / 2, seen[clone], 7, colors[name], linewidth=0, zorder=3)
        panel.hlines(expected[clone], left, right, color=INK, linewidth=1, zorder=4).set_capstyle("projecting")
        panel.set_ylim(-reach, reach)
        panel.yaxis.set_major_locator(MaxNLocator(4, symmetric=True, steps=[1, 2, 5]))
        name_track(panel, name, sizes[clone])
    canvas.panels[(len(names) - 1) // 2].set_ylabel("log2 ratio")
    dot = Line2D([], [], color=colors[names[0]], marker="o", markersize=3, linestyle="")
    add_key(canvas.panels[0], {"Expression": dot, "Predicted by copy number": Line2D([], [], color=INK, linewidth=1)})
    return canvas.finish(dict(zip(names, canvas.panels, strict=True)), show)
