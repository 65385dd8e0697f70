"""Scores of several clusterings side by side."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from ._canvas import Canvas
from ._colors import palette
from ._text import LINE

_TITLES = {
    "n_clusters": "Clusters",
    "ari": "ARI",
    "nmi": "NMI",
    "f1": "F1",
    "deviation_ratio": "Deviation ratio",
    "silhouette": "Scaled silhouette",
    "calinski_harabasz": "Calinski-Harabasz",
    "batch_mixing": "Batch mixing",
}
_AT_MOST_ONE = {"ari", "nmi", "f1", "silhouette", "batch_mixing"}


def _caption(value: float) -> str:
    if not np.isfinite(value):
        return "n/a"
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


def metrics(scores: pd.DataFrame, *, ax: Axes | None = None, show: bool | None = None) -> dict[str, Axes] | None:
    """Draw a panel of bars for each score, with a bar for each clustering.

    Parameters
    ----------
    scores
        A row for each clustering and a column for each score, as from :func:`cellclone.metrics.evaluate`. Further
        columns of numbers, such as times, are drawn too.
    ax, show
        A subplot to draw in, and whether to show the figure. By default a new figure is made, and only that is shown.

    Returns
    -------
    The axes of each score, unless the figure is shown.

    Examples
    --------
    >>> import cellclone as cc
    >>> adata = cc.datasets.simulate_batches(n_cells=200, n_types=3, n_genes=100)
    >>> scores = cc.metrics.evaluate(adata, ["cell_type", "batch"], truth_key="cell_type")
    >>> axes = cc.pl.metrics(scores, show=False)
    """
    if not isinstance(scores, pd.DataFrame):
        raise TypeError(f"Expected the table from `cc.metrics.evaluate`, but got a {type(scores).__name__}.")
    scores = scores.select_dtypes("number").astype(float)
    if scores.empty:
        raise ValueError("The table has no scores. Make it with `cc.metrics.evaluate`.")
    ncols = 3 if scores.shape[1] in (5, 6) else 4
    canvas = Canvas.wrapped(ax, scores.shape[1], ncols, 1.35, 0.15 + 1.3 * LINE * len(scores))
    names, colors = [str(name) for name in scores.index], palette(len(scores))[: len(scores)]
    for place, (panel, (score, values)) in enumerate(zip(canvas.panels, scores.items(), strict=False)):
        lengths = np.nan_to_num(values.to_numpy(), posinf=0, neginf=0)
        panel.barh(range(len(names)), lengths, 0.75, color=colors)
        for row, (length, value) in enumerate(zip(lengths, values, strict=True)):
            panel.annotate(_caption(value), (max(length, 0), row), (2, 0), textcoords="offset points", va="center")
        low, high = min(lengths.min(), 0), max(lengths.max(), float(score in _AT_MOST_ONE), 0)
        panel.set(title=_TITLES.get(score, score), xlim=(low, high + 0.4 * (high - low or 1)), xticks=[])
        panel.set_yticks(range(len(names)), names if place % ncols == 0 else [])
        panel.set_ylim(len(names) - 0.4, -0.6)
        panel.axvline(0, color="black", linewidth=0.6, clip_on=False)
        panel.tick_params(length=0)
        panel.spines[:].set_visible(False)
    return canvas.finish(dict(zip(scores.columns, canvas.panels, strict=False)), show)
