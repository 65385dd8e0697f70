"""Consensus copy numbers of the clones along the genome."""

from collections.abc import Sequence

import numpy as np
from anndata import AnnData
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator
from mudata import MuData

from .._data.clone_tables import clones_differ, with_alleles
from .._data.clones import current_clones, locate_clones
from .._genome.profiles import segments, shared_segments
from ._canvas import Canvas
from ._colors import INK, RULE, label_colors
from ._genome_axis import GenomeAxis
from ._legends import add_key
from ._lookup import clone_captions
from ._tracks import name_track, track_names

_SHADE = "#f0ead6"


def clone_profiles(
    data: AnnData | MuData,
    clone_key: str = "scgal",
    *,
    chromosomes: str | int | Sequence[str | int] | None = None,
    dna_mod: str = "dna",
    layer: str | None = None,
    ax: Axes | None = None,
    show: bool | None = None,
) -> dict[str, Axes] | None:
    """Draw each clone's consensus copy number along the genome, and shade where the clones differ.

    Outliers are left out. The axis ends above 99.5% of the genome; amplifications beyond it are marked by triangles.
    With alleles, a thin line shows the minor one. For many clones, use :func:`clone_heatmap` with `consensus=True`.

    Parameters
    ----------
    data
        The copy numbers, or a result of :func:`~cellclone.tl.infer_clones`.
    clone_key
        Any column of labels in `obs`.
    chromosomes
        The chromosomes to show, if not all.
    dna_mod
        The copy-number modality of a MuData.
    layer
        The layer with the copy numbers. By default it is the one that the clones were found in, or else `X`.
    ax, show
        A subplot to draw in, and whether to show the figure. By default a new figure is made, and only that is shown.

    Returns
    -------
    The axes of each clone, unless the figure is shown.

    Examples
    --------
    >>> import cellclone as cc
    >>> mdata = cc.datasets.simulate_clones(n_cells=100, n_rna_cells=0)
    >>> axes = cc.pl.clone_profiles(mdata, "clone", chromosomes=[1, 2, "X"], show=False)
    """
    adata, mod, clone_key = locate_clones(data, clone_key, dna_mod)
    names = track_names(adata, clone_key, "cc.tl.scgal")
    clones = current_clones(adata, clone_key, layer)
    genome = GenomeAxis(clones.bins, chromosomes)
    colors = label_colors(data, mod, clone_key)
    captions = clone_captions(adata, clone_key, clones.labels)
    shown = clones.states[:, np.isfinite(genome.spans(clones.bins)[0])]
    top = max(4, float(np.quantile(np.nan_to_num(shown), 0.995, method="higher")))
    pieces, states = shared_segments(with_alleles(clones), clones.bins)
    starts, ends = genome.spans(pieces)
    differ = clones_differ(states, len(names)) & np.isfinite(starts)

    canvas = Canvas(ax, [6], [0.7 if len(names) < 8 else 0.6] * len(names), pad=0.03)
    for panel, name in zip(canvas.panels, names, strict=True):
        clone = clones.names.index(name)
        runs = segments(clones.states[clone], clones.bins)
        left, right = genome.spans(runs)
        beyond = (runs["state"] > top).to_numpy()
        panel.broken_barh(np.c_[starts, ends - starts][differ], (-1, top + 2), color=_SHADE, linewidth=0, zorder=0)
        genome.draw(panel, names=name == names[-1], color=RULE)
        lines = panel.hlines(runs["state"][~beyond], left[~beyond], right[~beyond], color=colors[name], linewidth=2)
        lines.set_capstyle("projecting")
        panel.scatter(
            (left + right)[beyond] / 2, np.full(beyond.sum(), top + 0.4), 10, colors[name], marker="^", zorder=3
        )
        if clones.cn_b is not None:
            minor = segments(np.minimum(*clones.haplotypes.values())[clone], clones.bins)
            panel.hlines(minor["state"], *genome.spans(minor), color=INK, linewidth=0.7, zorder=3)
        panel.set_ylim(-0.6, top + 1)
        panel.yaxis.set_major_locator(MaxNLocator(4, integer=True, steps=[1, 2, 4, 5]))
        name_track(panel, captions[name], clones.sizes[clone])
    canvas.panels[(len(names) - 1) // 2].set_ylabel("Relative copy number" if clones.relative else "Copy number")
    marks: dict[str, Artist] = {"Clones differ": Patch(color=_SHADE)} if differ.any() else {}
    if (shown > top).any():
        marks[f"Over {top:g} copies"] = Line2D([], [], color=INK, marker="^", markersize=3, linestyle="")
    if clones.cn_b is not None:
        marks["Minor allele"] = Line2D([], [], color=INK, linewidth=0.7)
    if marks:
        add_key(canvas.panels[0], marks)
    return canvas.finish(dict(zip(names, canvas.panels, strict=True)), show)
