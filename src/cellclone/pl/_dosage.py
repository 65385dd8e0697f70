"""Expression against copy number along the genome."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator
from mudata import MuData

from .._data.clones import current_clones
from .._data.expression import Expression
from .._data.fits import fit_behind
from .._data.gene_bins import bins_of_genes
from .._data.labels import read_labels
from .._data.modalities import modality
from .._data.options import check_count
from .._genome.coordinates import coordinates, genome_order
from .._models.dosage.tracks import dosage_tracks
from ._canvas import Canvas
from ._colors import INK, MISSING, RULE, label_colors
from ._genome_axis import GenomeAxis
from ._legends import add_key
from ._tracks import name_track, track_names

# The axis shows this share of the points, so that one deletion or amplicon does not flatten the rest.
_SHOWN_SHARE = 0.98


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
    Triangles mark the few values that lie beyond the axis.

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
    ax, show
        A subplot to draw in, and whether to show the figure. By default a new figure is made, and only that is shown.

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
    fit = fit_behind(rna, rna_key)
    expression = Expression(rna, *fit.matrix(rna_layer, option="rna_layer"), option="rna_layer")
    mask = fit.features(expression.var)
    found = bins_of_genes(dna, clones.copies.var, expression.var, rna.uns.get("genome"))
    places = coordinates(expression.var)
    assert places is not None
    genome = GenomeAxis(clones.bins, chromosomes)
    states = clones.states[[clones.names.index(name) for name in names]][:, found]
    genes = genome_order(places)
    genes = genes[((found >= 0) & np.isfinite(states).all(axis=0) & (True if mask is None else mask))[genes]]
    on_chromosomes = places["chromosome"].cat.codes.to_numpy()[genes]
    genes, first, seen, expected = dosage_tracks(
        expression, labels.codes, genes, on_chromosomes, states[:, genes], window
    )
    sizes = labels.value_counts().to_numpy()
    starts, ends = genome.spans(places.iloc[genes])
    left, right = starts[first], np.maximum.reduceat(ends, first)
    shown = np.abs([seen, expected])[..., np.isfinite(left)]
    reach = max(0.5, 1.5 * np.quantile(shown, _SHOWN_SHARE)) if shown.size else 0.5
    middles, edge = (left + right) / 2, 0.93 * reach

    colors = label_colors(mdata, dna_mod, clone_key)
    canvas = Canvas(ax, [6], [0.9 if len(names) < 8 else 0.55] * len(names), pad=0.03)
    for clone, (panel, name) in enumerate(zip(canvas.panels, names, strict=True)):
        genome.draw(panel, names=name == names[-1], color=RULE)
        panel.axhline(0, color=MISSING, linewidth=0.5)
        inside = np.abs(seen[clone]) <= edge
        panel.scatter(middles[inside], seen[clone, inside], 7, colors[name], linewidth=0, zorder=3)
        steps = panel.hlines(expected[clone].clip(-edge, edge), left, right, color=INK, linewidth=1, zorder=4)
        steps.set_capstyle("projecting")
        for marker, beyond in {"^": seen[clone] > edge, "v": seen[clone] < -edge}.items():
            heights = seen[clone, beyond].clip(-edge, edge)
            panel.scatter(middles[beyond], heights, 14, colors[name], marker=marker, linewidth=0, zorder=5)
        panel.set_ylim(-reach, reach)
        panel.yaxis.set_major_locator(MaxNLocator(4, symmetric=True, steps=[1, 2, 5]))
        name_track(panel, name, sizes[clone])
    canvas.panels[(len(names) - 1) // 2].set_ylabel("log2 ratio")
    dot = Line2D([], [], color=colors[names[0]], marker="o", markersize=3, linestyle="")
    add_key(canvas.panels[0], {"Expression": dot, "Predicted by copy number": Line2D([], [], color=INK, linewidth=1)})
    return canvas.finish(dict(zip(names, canvas.panels, strict=True)), show)
