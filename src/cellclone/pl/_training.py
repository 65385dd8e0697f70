"""Loss curves."""

import pandas as pd
from anndata import AnnData
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator
from mudata import MuData

from ._canvas import Canvas
from ._colors import palette
from ._lookup import find_fit


def training(
    data: AnnData | MuData,
    *,
    key: str | None = None,
    mod: str | None = None,
    ax: Axes | None = None,
    show: bool | None = None,
) -> dict[str, Axes] | None:
    """Draw each term of a model's loss against the epoch.

    Parameters
    ----------
    data
        Data to which :func:`~cellclone.tl.scgal` or :func:`~cellclone.tl.dacal` has been fitted.
    key
        The model's `key_added`. By default it is "scgal" or "dacal", whichever has been run.
    mod
        The modality of a MuData. By default it is the first that has the model.
    ax, show
        A subplot to draw in, and whether to show the figure. By default a new figure is made, and only that is shown.

    Returns
    -------
    The axes of each term, unless the figure is shown.

    Examples
    --------
    >>> import cellclone as cc
    >>> mdata = cc.datasets.simulate_clones(n_cells=60, n_clones=2, n_rna_cells=0, bin_size=5_000_000)
    >>> cc.tl.scgal(mdata["dna"])
    >>> axes = cc.pl.training(mdata, show=False)
    """
    fit, _ = find_fit(data, key, mod)
    history = pd.DataFrame(fit.entry["history"]).dropna(axis=1, how="all")
    if history.empty:
        raise ValueError(f"The model in uns[{fit.key!r}] needed no training, so there is no loss to draw.")
    canvas = Canvas.wrapped(ax, history.shape[1], 3, 1.8, 1.3)
    panels = dict(zip(history.columns, canvas.panels, strict=False))
    epochs = range(1, len(history) + 1)
    for term, panel in panels.items():
        panel.plot(epochs, history[term], color=palette(1)[0], linewidth=1, marker="." if len(history) < 20 else "")
        panel.set(title=term.replace("_", " ").capitalize(), xlabel="Epoch", ylabel="Loss", xlim=(0, len(history) + 1))
        panel.xaxis.set_major_locator(MaxNLocator(4, integer=True))
        panel.ticklabel_format(axis="y", useOffset=False)
    return canvas.finish(panels, show)
