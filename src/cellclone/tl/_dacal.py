"""Remove batch effects and find cell types."""

import dataclasses
from collections.abc import Sequence
from typing import Literal

import numpy as np
from anndata import AnnData
from mudata import MuData
from numpy.typing import ArrayLike

from .._data.assays import open_assays
from .._data.dacal_design import read_design, restricted_rows
from .._data.fits import check_replaceable
from .._data.modalities import holder
from .._data.options import as_list, check_count, check_key, check_number, check_sizes, recipe_from
from .._data.ownership import check_free
from .._data.results import check_writable, seed_from, store
from .._models.dacal.config import MOST_COMPONENTS, PRESETS


def dacal(
    data: AnnData | MuData,
    *,
    batch_key: str | Sequence[str] | None = None,
    covariates: str | Sequence[str] | None = None,
    restrict_to: tuple[str, Sequence[str]] | None = None,
    mod: str | Sequence[str] = "rna",
    assay: str | Sequence[str] = "auto",
    layer: str | None = None,
    use_raw: bool = False,
    mask_var: str | ArrayLike | None = None,
    n_clusters: int | None = None,
    correction: float = 1.0,
    preset: Literal["default", "paper"] = "default",
    alpha: float | None = None,
    truncation: int | None = None,
    latent_dim: int | None = None,
    hidden_sizes: Sequence[int] | None = None,
    adversary_sizes: Sequence[int] | None = None,
    learning_rate: float | None = None,
    max_epochs: int | None = None,
    batch_size: int | None = None,
    device: str = "auto",
    key_added: str = "dacal",
    rng: int | np.random.Generator | None = 0,
    copy: bool = False,
) -> AnnData | MuData | None:
    """Remove batch effects and find cell types and subtypes, with no cluster count or resolution to tune.

    The input may be UMI, read or fractional counts, TPM or log-normalised values, in memory or on disk. It needs no
    preprocessing. Open chromatin and surface proteins work too, alone or together with RNA.
    Options left at `None` take the preset's value.

    Parameters
    ----------
    data, mod
        The cells, and the modality that holds them if `data` is a MuData. A list, such as `["rna", "prot"]`, joins
        assays of the same cells: columns are then read from the MuData's own `obs`, or else from its modalities, and
        the results go to its own `obs`, `obsm` and `uns`. `layer`, `use_raw` and a column in `mask_var` apply to the
        modalities that have them.
    assay
        "rna", "atac" (peaks or bins) or "protein" (counts or CLR values). "auto" goes by `var["feature_types"]`, the
        modality's name, or names that look like peaks, and takes RNA if there are several. A list gives the assay of
        each of `mod`, or joins those that `var["feature_types"]` marks in one matrix.
    batch_key
        The column or columns of `obs` whose effects to remove, one after the other. `None` treats the cells as one
        batch.
    covariates
        Columns of numbers in `obs`, such as a stress score, whose effects to remove too.
    restrict_to
        A column of `obs` and some of its labels, as in `("dacal", ["0"])`, to cluster only those cells again. As in
        :func:`scanpy.tl.leiden`, their labels become "0,0", "0,1" and so on, the other cells keep theirs, and the
        default `key_added` becomes "dacal_R". The other cells have no embedding and no confidence.
    layer, use_raw
        Read this layer, or `.raw`, instead of `X`.
    mask_var
        The genes to model, as a Boolean array or column of `var`, instead of the variable ones.
    n_clusters
        Cut the hierarchy at this many types.
    correction
        The strength of batch correction. Below 1 only that share of the batch effect goes, and 0 turns it off.
        Above 1, populations that look less alike are matched too.
    preset
        `"paper"` is the published recipe, which is far slower and less accurate.
    alpha, truncation
        The Dirichlet process's concentration, and its largest number of components.
    latent_dim, hidden_sizes, adversary_sizes
        The sizes of the embedding, of the autoencoder's hidden layers from the genes inwards, and of the hidden
        layers of the adversary and the batch decoder.
    learning_rate, max_epochs, batch_size
        The training schedule.
    device
        `"auto"` takes a CUDA GPU if there is one. Or `"cpu"`, `"cuda"` or `"cuda:N"`.
    key_added, rng, copy
        The name of the results, the seed or generator, and whether to work on a copy.

    Returns
    -------
    The copy if `copy=True`, otherwise `None`. Sets:

    `obsm["X_dacal"]`
        The batch-free embedding.
    `obs["dacal"]`, `obs["dacal_subtype"]`
        Types ("0", "1", ...), and the finer states within them ("0.0", "0.1", ...), numbered by falling size.
    `obs["dacal_confidence"]`
        How surely the cell belongs to its type, and that type stands apart from the others on resampled cells.
    `obs["dacal_outlier"]`
        Whether the cell is too shallow to place, as empty droplets are. It shaped nothing, and its confidence is 0.
    `uns["dacal"]`
        `"composition"` (cells by type and batch), `"hierarchy"` (a SciPy linkage matrix over the subtypes),
        `"history"` (the losses by epoch), `"params"`, and the model that :func:`map_query` and :func:`recut` use.

    Examples
    --------
    >>> import cellclone as cc
    >>> adata = cc.datasets.simulate_batches(n_cells=600, n_types=4, n_genes=500)
    >>> cc.tl.dacal(adata, batch_key="batch")
    >>> adata.obs["dacal"].nunique()
    4
    """
    check_key(key_added)
    for name, count in {"n_clusters": n_clusters, "truncation": truncation}.items():
        check_count(name, count)
        if count is not None and count > MOST_COMPONENTS:
            raise ValueError(f"`{name}={count}` is past the limit of {MOST_COMPONENTS:,}.")
    for name, count in {"latent_dim": latent_dim, "max_epochs": max_epochs, "batch_size": batch_size}.items():
        check_count(name, count)
    check_sizes("hidden_sizes", hidden_sizes)
    check_sizes("adversary_sizes", adversary_sizes)
    check_number("alpha", alpha)
    check_number("learning_rate", learning_rate)
    check_number("correction", correction, allow_zero=True)
    config = recipe_from(
        PRESETS,
        preset,
        correction=correction,
        alpha=alpha,
        truncation=truncation,
        latent_dim=latent_dim,
        hidden_sizes=hidden_sizes,
        adversary_sizes=adversary_sizes,
        learning_rate=learning_rate,
        max_epochs=max_epochs,
        batch_size=batch_size,
        related=restrict_to is not None,
    )
    if preset == "paper" and as_list(covariates):
        raise ValueError("The paper's model has no `covariates`. Leave them out, or use the default `preset`.")
    place = mod if isinstance(mod, str) else None
    adata = holder(data, place)
    key = "dacal_R" if restrict_to is not None and key_added == "dacal" else key_added
    check_writable(adata, copy)
    check_replaceable(adata, key, "dacal")
    columns = [key, f"{key}_subtype", f"{key}_confidence", f"{key}_outlier"]
    check_free(adata, obs=columns, obsm=[f"X_{key}"], uns=[key])
    design, batches = read_design(adata, batch_key, covariates)
    assays = open_assays(data, mod, assay, layer, use_raw, batches, mask_var)
    kinds = [part.kind for part in assays]
    if preset == "paper" and kinds != ["rna"]:
        raise ValueError(f"The paper's model is of RNA, not of {kinds}. Use the default `preset`, or `assay='rna'`.")
    rows, column, labels = (None, None, None) if restrict_to is None else restricted_rows(adata, restrict_to)
    params = {
        "preset": preset,
        "assay": kinds,
        "mod": [part.name for part in assays] if isinstance(adata, MuData) else None,
        "batch_key": as_list(batch_key) or None,
        "covariates": as_list(covariates) or None,
        "restrict_key": column,
        "restrict_labels": labels,
        "layer": layer,
        "use_raw": use_raw,
        "n_clusters": n_clusters,
        "seed": seed_from(rng),
        "recipe": dataclasses.asdict(config),
    }

    from .._data.dacal_results import fit_slots

    slots = fit_slots(adata, key, assays, design, batches, rows, config, params, device)
    data = data.copy() if copy else data
    store(data, place, **slots)
    return data if copy else None
