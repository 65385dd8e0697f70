"""Clones rising and falling over time, each within its ancestor."""

import numpy as np
import pandas as pd
from anndata import AnnData
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter
from mudata import MuData
from numpy.typing import NDArray

from .._data.clone_trees import clone_patients, tree_of
from .._data.clones import current_clones, locate_clones
from .._data.fits import fit_behind
from .._data.labels import source_of
from .._data.modalities import modality
from ._fractions import TimeAxis, plotted_fractions
from ._marks import ease
from ._trees import children

# The clones arise before the first sample, in a stretch that is this share of the sampled time.
_LEAD = 0.3
_POINTS = 400
_ANCESTOR_COLORS = ("#e3e3e3", "#cfcfcf")


def _tree_nodes(data: AnnData | MuData, mod: str, key: str, patient_key: str | None) -> pd.DataFrame:
    """Return the tree of the labels, or of the DNA's clones to which they assign RNA cells."""
    source = source_of(fit_behind(modality(data, mod), key))
    if source is not None and not isinstance(data, MuData):
        raise ValueError("The tree of assigned cells needs their DNA. Pass the MuData, with `mod` naming the RNA.")
    mod, key = source or (mod, key)
    adata = modality(data, mod)
    clones = current_clones(adata, key)
    return tree_of(clones, patients=clone_patients(adata, key, clones, patient_key)).nodes


def _clade_fractions(fraction: pd.DataFrame, below: dict[str, list[str]]) -> dict[str, NDArray[np.floating]]:
    clades: dict[str, NDArray[np.floating]] = {}
    for name in reversed(below):
        own = fraction[name].to_numpy() if name in fraction else np.zeros(len(fraction))
        clades[name] = sum((clades[child] for child in below[name]), own)
    return clades


def _draw_fish(
    ax: Axes,
    nodes: pd.DataFrame,
    fraction: pd.DataFrame,
    times: NDArray[np.floating],
    lead: float,
    colors: dict[str, str],
) -> None:
    """Draw each node as a band as wide as its clade, within that of its parent."""
    below, root = children(nodes), nodes.index[0]
    depth = {root: 0}
    for name, parent in nodes["parent"].iloc[1:].items():
        depth[name] = depth[parent] + 1
    x = np.union1d(np.linspace(times[0] - lead, times[-1], _POINTS), times)
    steps = np.interp(x, times, np.arange(len(times)))
    eased = np.floor(steps) + ease(steps % 1)
    widths = {}
    for name, clade in _clade_fractions(fraction, below).items():
        birth = times[0] - lead * (1 - max(depth[name] - 1, 0) / max(depth.values()))
        growth = ease(np.clip((x - birth) / (times[0] - birth), 0, 1))
        widths[name] = np.interp(eased, np.arange(len(times)), clade) * growth

    bottoms = {root: (1 - widths[root]) / 2}
    for name, offspring in below.items():
        if name not in bottoms:
            continue
        # A clone without events of its own is the ancestor itself, and surrounds its descendants.
        hosts = [child for child in offspring if child in colors and nodes.at[child, "n_events"] == 0]
        host = hosts[0] if hosts else name
        if host != root:
            color = colors.get(host, _ANCESTOR_COLORS[depth[name] % 2])
            ax.fill_between(x, bottoms[name], bottoms[name] + widths[name], color=color, linewidth=0, label=host)
        inner = [child for child in offspring if child != host and widths[child].any()]
        space = (widths[name] - sum(widths[child] for child in inner)) / (len(inner) + 1)
        bottom = bottoms[name] + space
        for child in inner:
            bottoms[child] = bottom
            bottom = bottom + widths[child] + space
    ax.vlines(times, 0, 1, color="white", linewidth=0.6)


def clone_fish(
    data: AnnData | MuData,
    time_key: str,
    clone_key: str = "scgal",
    *,
    facet_key: str | None = None,
    patient_key: str | None = None,
    mod: str = "dna",
    ax: Axes | None = None,
    show: bool | None = None,
) -> Axes | list[Axes] | None:
    """Draw a fish plot: the clones' fractions of the tumour over time or passages, nested as in their tree.

    Only the widths at the white lines are measured. Grey bands are ancestors that no cell was sampled from, and the
    stretch before the first time point shows the order in which clones arose, not when.

    Parameters
    ----------
    data
        Cells with copy numbers and clone labels.
    time_key
        The column of `obs` with the time points. Numbers are drawn to scale, and other values in their order.
    clone_key
        Any column of labels in `obs`.
    facet_key
        A column of `obs`, such as the treatment, each of whose values gets a panel.
    patient_key
        As for :func:`cellclone.tl.clone_tree`.
    mod
        The modality of a MuData: "dna", or "rna" after :func:`~cellclone.tl.assign_clones`.
    ax, show
        A subplot to draw in, and whether to show the figure. By default a new figure is made, and only that is shown.

    Returns
    -------
    The axes, or with `facet_key` a list of them, unless the figure is shown.

    Examples
    --------
    >>> import cellclone as cc
    >>> dna = cc.datasets.simulate_clones(n_cells=90, n_rna_cells=0)["dna"]
    >>> dna.obs["day"] = [0, 30, 90] * 30
    >>> ax = cc.pl.clone_fish(dna, "day", "clone", show=False)
    """
    adata, mod, clone_key = locate_clones(data, clone_key, mod, "mod")
    fractions = plotted_fractions(data, mod, clone_key, [time_key], facet_key, include_normal=False)
    nodes, time = _tree_nodes(data, mod, clone_key, patient_key), TimeAxis(adata, time_key)
    canvas = fractions.canvas(ax, 4.2 if facet_key is None else 3, 2.4, clone_key)
    for panel, facet in zip(canvas.panels, fractions.facets, strict=False):
        rows, times = time.place(facet)
        if len(rows):
            _draw_fish(panel, nodes, facet.fraction.iloc[rows], times, _LEAD * time.length, fractions.colors)
        time.draw(panel, _LEAD)
        panel.set_ylim(0, 1)
        panel.yaxis.set_major_formatter(PercentFormatter(1))
    return canvas.finish(canvas.panels[0] if facet_key is None else canvas.panels[: len(fractions.facets)], show)
