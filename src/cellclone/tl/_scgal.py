"""Find tumour clones in single-cell copy numbers."""

from collections.abc import Sequence
from dataclasses import asdict
from typing import Literal

import numpy as np
import pandas as pd
from anndata import AnnData
from mudata import MuData
from numpy.typing import ArrayLike

from .._data.copy_numbers import read_copy_numbers
from .._data.expression import Expression
from .._data.fits import fit_entry, user_mask
from .._data.modalities import modality, select_matrix
from .._data.options import check_count, check_key, check_number, check_sizes, recipe_from
from .._data.results import check_writable, seed_from, store, string_labels
from .._data.scgal_events import clone_events
from .._data.scgal_results import obs_columns
from .._genome.coordinates import coordinates
from .._genome.genes import gene_bins
from .._genome.profiles import bins_of
from .._models.scgal.recipe import PRESETS
from .._settings import logger

_FEWEST_CELLS = 10


def _expression(data: AnnData | MuData, dna_mod: str, rna_mod: str | None, layer: str | None) -> Expression | None:
    if not isinstance(data, MuData) or rna_mod is None or (rna_mod == "rna" and len(data.mod) == 1):
        return None
    if rna_mod == dna_mod:
        raise ValueError(f"`dna_mod` and `rna_mod` are both {dna_mod!r}. Pass `rna_mod=None` to use the DNA alone.")
    expression = Expression(modality(data, rna_mod, "rna_mod"), layer, option="rna_layer")
    # Training reads a sample, and a bad value outside it must not pass.
    for rows in expression.slices():
        expression.read(rows)
    return expression


def scgal(
    data: AnnData | MuData,
    *,
    dna_mod: str = "dna",
    rna_mod: str | None = "rna",
    layer: str | None = None,
    use_raw: bool = False,
    mask_var: str | ArrayLike | None = None,
    rna_layer: str | None = None,
    n_clones: int | None = None,
    preset: Literal["default", "paper"] = "default",
    hidden_sizes: Sequence[int] | None = None,
    latent_dim: int | None = None,
    reconstruction_weight: float | None = None,
    pool_size: int | None = None,
    learning_rate: float | None = None,
    max_epochs: int | None = None,
    batch_size: int | None = None,
    device: str = "auto",
    key_added: str = "scgal",
    rng: int | np.random.Generator | None = 0,
    copy: bool = False,
) -> AnnData | MuData | None:
    """Find the clones of a tumour in the copy numbers of its cells.

    An autoencoder embeds the cells, together with a GAN that imitates the tumour's expression when there is RNA.
    Gaussian mixtures propose clusters in the embedding. The default recipe then splits, reassigns and merges them in
    copy-number space, until each clone has events that set it apart.

    Parameters
    ----------
    data
        Absolute copy numbers of at least 10 cells, or a MuData of them and the expression of other cells of the same
        tumour. They may be whole or continuous, in bins, segments or genes, with NaN for missing values. Without
        coordinates in `var`, the columns are taken to be in genome order.
    dna_mod, rna_mod
        The modalities. With `rna_mod=None`, or when the DNA is the only modality, the autoencoder is trained alone.
    layer, use_raw, mask_var
        The matrix of copy numbers, and the bins to use.
    rna_layer
        The layer of expression; `None` reads `X`.
    n_clones
        The number of clones at which to cut the hierarchy. By default the evidence decides.
    preset
        "paper" is the published recipe, whose mixture gives the labels unchecked. It sets each option below that is
        `None`; the values are given as default / paper.
    hidden_sizes
        The encoder's hidden layers, which the decoder and generator mirror: (128, 64) / (512, 256, 128, 64).
    latent_dim
        The size of the embedding: 16 / 3.
    reconstruction_weight
        The paper's lambda, the weight of the reconstruction loss against the adversarial one: 50 / 5.
    pool_size
        The earlier fakes kept for the discriminator: 64.
    learning_rate
        The rate of Adam: 0.004 / 0.0008.
    max_epochs
        The length of training: 15 epochs of 10 steps / 180 passes over the cells.
    batch_size
        The DNA cells in a minibatch: 64. The RNA minibatch follows in proportion.
    device
        "auto", "cpu", "cuda" or "cuda:N".
    key_added, rng, copy
        The name of the results, the source of randomness, and whether to work on a copy.

    Returns
    -------
    The copy if `copy=True`, otherwise `None`. Sets these on the DNA, with `key_added` in place of "scgal". A MuData
    also gets the `obs` columns as `obs["dna:scgal"]` and so on.

    `obsm["X_scgal"]`
        The embedding.
    `obs["scgal"]`, `obs["scgal_subclone"]`
        Each cell's clone and finer subclone, numbered by falling size.
    `obs["scgal_confidence"]`
        The chance that the clone is right.
    `obs["scgal_outlier"]`
        Whether the cell is noisy, in S phase, called at the wrong ploidy or far from every clone.
    `obs["scgal_normal"]`
        Whether it is a normal diploid cell.
    `uns["scgal"]`
        "events" (what separates each clone from its nearest relative), "hierarchy" (a SciPy linkage matrix over the
        subclones), "bic", "history", "params", and the model that :func:`cellclone.tl.map_query` uses.

    Examples
    --------
    >>> import cellclone as cc
    >>> mdata = cc.datasets.simulate_clones(n_cells=100, n_clones=2, proportions=[7, 3], n_rna_cells=100)
    >>> cc.tl.scgal(mdata)
    >>> mdata["dna"].obs["scgal"].value_counts().to_dict()
    {'0': 70, '1': 30}
    """
    check_key(key_added)
    counts = {"latent_dim": latent_dim, "pool_size": pool_size, "max_epochs": max_epochs}
    for name, count in (counts | {"n_clones": n_clones}).items():
        check_count(name, count)
    check_count("batch_size", batch_size, 2)
    check_sizes("hidden_sizes", hidden_sizes)
    numbers = {"learning_rate": learning_rate, "reconstruction_weight": reconstruction_weight}
    for name, number in numbers.items():
        check_number(name, number)
    layers = None if hidden_sizes is None else tuple(int(size) for size in hidden_sizes)
    recipe = recipe_from(PRESETS, preset, hidden_sizes=layers, batch_size=batch_size, **counts, **numbers)
    dna = modality(data, dna_mod, "dna_mod")
    check_writable(dna, copy)
    copies = read_copy_numbers(dna, layer, use_raw, mask_var)
    if dna.n_obs < _FEWEST_CELLS:
        raise ValueError(f"There are only {dna.n_obs} cells, and finding clones takes at least {_FEWEST_CELLS} cells.")
    if n_clones is not None and n_clones > dna.n_obs:
        raise ValueError(f"`n_clones` is {n_clones}, but there are only {dna.n_obs} cells.")
    rna = _expression(data, dna_mod, rna_mod, rna_layer)

    from .._models.runtime import resolve_device
    from .._models.scgal.model import fit

    seed, bins = seed_from(rng), bins_of(copies.var)
    genes = None if rna is None else coordinates(rna.var)
    bin_of_gene = np.full(0 if rna is None else rna.shape[1], -1) if genes is None else gene_bins(genes, bins)
    fitted = fit(copies, bins, rna, bin_of_gene, recipe, n_clones, resolve_device(device), seed)
    calls, subclones = fitted.calls, fitted.model.clones.subclones
    found = calls.clone.max() + 1, len(subclones), calls.outlier.sum()
    logger.info("Found %d clones and %d subclones, and flagged %d outliers.", *found)
    relatives = subclones.groups.joined(subclones.clone_of).distances(subclones.characters.weight).argmin(axis=1)
    params = {"preset": preset, "layer": layer, "use_raw": use_raw, "n_clones": n_clones, "used_rna": rna is not None}
    entry = fit_entry(
        "scgal",
        params | asdict(recipe) | {"seed": seed},
        fitted.model,
        mask=user_mask(select_matrix(dna, layer, use_raw)[1], mask_var),
        genome=dna.uns.get("genome"),
        history=fitted.history,
        bic=fitted.bic,
        events=clone_events(copies, np.where(calls.outlier, -1, calls.clone), relatives),
        hierarchy=fitted.model.clones.linkage(),
    )
    entry |= entry["model"] | {"format_version": 1}  # Until `tl.map_query` reads format 2.
    data = data.copy() if copy else data
    obs = obs_columns(key_added, calls, string_labels(subclones.clone_of), pd.RangeIndex(len(subclones)).astype(str))
    store(data, dna_mod, obsm={f"X_{key_added}": fitted.latent}, obs=obs, uns={key_added: entry})
    return data if copy else None
