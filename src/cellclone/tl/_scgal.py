"""Find tumour clones in single-cell copy numbers."""

from collections.abc import Sequence
from dataclasses import asdict
from typing import Literal

import numpy as np
from anndata import AnnData
from mudata import MuData
from numpy.typing import ArrayLike

from .._data.copy_numbers import read_copy_numbers
from .._data.fits import check_replaceable, user_mask
from .._data.modalities import modality, select_matrix
from .._data.options import check_count, check_key, check_number, check_sizes, recipe_from
from .._data.ownership import check_free
from .._data.results import check_writable, seed_from, store
from .._data.scgal_input import dna_input, rna_input
from .._models.scgal.config import PRESETS
from .._models.scgal.thresholds import CloneThresholds
from .._settings import logger

_FEWEST_CELLS = 10
_SUFFIXES = ("", "_subclone", "_confidence", "_outlier", "_outlier_reason", "_normal")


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
    min_cells: int = CloneThresholds.min_cells,
    min_divergence: float = CloneThresholds.min_divergence,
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

    A mixture of clones is fitted to the copy numbers, with an error rate and a ploidy factor for each cell. A group of
    cells is a clone if it is coherent and has events of its own. A group with too few cells to tell is a clone too if
    many RNA cells follow its gene dosage. An autoencoder embeds the cells, together with a GAN that imitates the
    tumour's expression when there is RNA. The default's clones do not depend on `rng`.

    Parameters
    ----------
    data
        Absolute copy numbers of at least 10 cells, or a MuData of them and the expression of other cells of the same
        tumour. They may be whole or continuous, in bins, segments or genes, with NaN for missing values. Without
        coordinates in `var`, the columns are taken to be in genome order. Alleles in `layers["cn_a"]` and
        `layers["cn_b"]` count too, phased or not.
    dna_mod, rna_mod
        The modalities. With `rna_mod=None`, or when the DNA is the only modality, the autoencoder is trained alone.
    layer, use_raw, mask_var
        The matrix of copy numbers, and the bins to use.
    rna_layer
        The layer of expression; `None` reads `X` or, if that is scaled, `layers["counts"]` or `.raw`.
    n_clones
        The number of clones at which to cut the hierarchy. By default the evidence decides.
    min_cells
        The fewest cells of a clone or subclone, from 2. The RNA can stand in for one, and a normal cell needs no other.
    min_divergence
        The least fraction of the genome over which a clone differs from its nearest relative. Small groups and noisy
        calls need more, and subclones half.
    preset
        "paper" is the published recipe, in which a Gaussian mixture of the embedding gives the labels. The preset sets
        each option below that is `None`; the values are given as default / paper.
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
        The length of training: 7 epochs of 10 steps / 180 passes over the cells.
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
        The chance that the clone is right; 0 for an outlier.
    `obs["scgal_outlier"]`, `obs["scgal_outlier_reason"]`
        Whether the cell is an outlier, and why: "empty", "noisy" (as in S phase), "distant" from every clone, or
        called at the wrong "ploidy".
    `obs["scgal_normal"]`
        Whether it is a normal diploid cell.
    `uns["scgal"]`
        "events" (what separates each clone from its nearest relative), "hierarchy" (a SciPy linkage matrix over the
        subclones), "rna_support" (how clearly the RNA tells each clone from its nearest relative), "bic", "history",
        "params", and the model that :func:`cellclone.tl.map_query` uses.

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
    config = recipe_from(PRESETS, preset, hidden_sizes=layers, batch_size=batch_size, **counts, **numbers)
    check_count("min_cells", min_cells, 2)
    check_number("min_divergence", min_divergence, allow_zero=True)
    if min_divergence > 1:
        raise ValueError(f"`min_divergence` is a fraction of the genome, such as 0.01, not {min_divergence!r}.")
    thresholds = CloneThresholds(min_cells=int(min_cells), min_divergence=float(min_divergence))
    dna = modality(data, dna_mod, "dna_mod")
    check_writable(dna, copy)
    check_free(dna, obs=[key_added + suffix for suffix in _SUFFIXES], obsm=[f"X_{key_added}"], uns=[key_added])
    check_replaceable(dna, key_added, "scgal")
    copies = read_copy_numbers(dna, layer, use_raw, mask_var)
    if dna.n_obs < _FEWEST_CELLS:
        raise ValueError(f"There are only {dna.n_obs} cells, and finding clones takes at least {_FEWEST_CELLS} cells.")
    if n_clones is not None and n_clones > dna.n_obs:
        raise ValueError(f"`n_clones` is {n_clones}, but there are only {dna.n_obs} cells.")
    cells, rna = dna_input(dna, copies, layer), None
    if isinstance(data, MuData) and rna_mod is not None and (rna_mod != "rna" or len(data.mod) > 1):
        if rna_mod == dna_mod:
            raise ValueError(f"`dna_mod` and `rna_mod` are both {dna_mod!r}. Pass `rna_mod=None` to use the DNA alone.")
        rna = rna_input(modality(data, rna_mod, "rna_mod"), rna_layer, cells.bins)

    from .._data.scgal_results import fit_slots
    from .._models.runtime import resolve_device
    from .._models.scgal import model

    seed, fit = seed_from(rng), model.fit_paper if preset == "paper" else model.fit
    fitted = fit(cells, rna, config, thresholds, n_clones, resolve_device(device), seed)
    params = asdict(config) | {"preset": preset, "layer": layer, "use_raw": use_raw, "used_rna": rna is not None}
    params |= {"n_clones": n_clones, "min_cells": min_cells, "min_divergence": min_divergence, "seed": seed}
    mask = user_mask(select_matrix(dna, layer, use_raw)[1], mask_var)
    slots = fit_slots(dna, copies, fitted, key_added, params, mask)
    clones, outliers = fitted.model.clones, slots["obs"][f"{key_added}_outlier"]
    found = clones.clone_of.max() + 1, len(clones), outliers.sum()
    logger.info("Found %d clones and %d subclones, and flagged %d outliers.", *found)
    data = data.copy() if copy else data
    store(data, dna_mod, **slots)
    return data if copy else None
