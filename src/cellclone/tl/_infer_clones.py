"""Find malignant cells and their clones in expression alone."""

from collections.abc import Sequence

import numpy as np
from anndata import AnnData
from mudata import MuData
from numpy.typing import ArrayLike

from .._data.expression import Expression
from .._data.fits import check_replaceable, fit_entry, user_mask
from .._data.inferred import inference_columns, inference_slots, rows_by_sample, window_table
from .._data.modalities import modality, select_features
from .._data.normal_expression import normal_cells, read_references
from .._data.options import check_key
from .._data.ownership import check_free
from .._data.results import check_writable, seed_from, store
from .._models.dosage.inference import infer
from .._settings import logger


def infer_clones(
    data: AnnData | MuData,
    *,
    normal: str | ArrayLike | tuple[str, str | Sequence[str]] | None = None,
    sample_key: str | None = None,
    mod: str = "rna",
    layer: str | None = None,
    use_raw: bool = False,
    mask_var: str | ArrayLike | None = None,
    key_added: str = "rna_clone",
    rng: int | np.random.Generator | None = 0,
    copy: bool = False,
) -> AnnData | MuData | None:
    """Tell malignant cells from normal ones, and find their clones, from the copy numbers that expression shows.

    Groups of similar cells are compared with normal cell types, and are malignant if long runs of genes are raised or
    lowered together. Human cells need no reference cells, and all or none may be malignant. Malignant cells are split
    into clones wherever such runs part them into two distinct groups. A tumour without large gains or losses, as many
    leukaemias are, is called normal.

    Parameters
    ----------
    data
        Cells by all their genes, as UMI counts, read counts, TPM or log-normalised values, or a MuData with them. The
        genes need coordinates; see `pp.annotate_genes` and `datasets.genes`.
    normal
        Cells that are known not to be malignant, 10 or more: a Boolean array, the name of a Boolean column of `obs`,
        or a column with some of its labels, as in `("cell_type", ["T cell", "B cell"])`. They serve every sample as a
        reference. Other species than humans need them.
    sample_key
        The column of `obs` with the patients. Each is analysed alone, so no clone spans two.
    mod
        The modality of a MuData.
    layer, use_raw, mask_var
        The expression matrix, and the genes to use.
    key_added
        The name of the results.
    rng, copy
        The seed or generator, and whether to return a copy with the results and leave `data` as it is.

    Returns
    -------
    The copy if `copy=True`, otherwise `None`. Sets, for `key = key_added`:

    - `obs[key]`: "normal", or the clone as "0", "1", ... by falling size. It is missing for a cell without counts;
    - `obs[f"{key}_malignant"]`, and its probability `obs[f"{key}_p_malignant"]`;
    - `obs[f"{key}_confidence"]`, the probability of the label;
    - `obsm[f"X_{key}"]`, each cell's expression as a ratio to a normal cell's, in about 400 windows of the autosomes;
    - `uns[key]`, with the `params` and the coordinates of the `windows`.

    `tl.clone_profiles`, `tl.clone_tree`, `pl.clone_heatmap` and `io.write_seg` take `key` as their clones, and show
    copy numbers relative to a cell's typical level.

    Examples
    --------
    >>> import cellclone as cc
    >>> rna = cc.datasets.simulate_clones(n_cells=10, n_clones=2, n_branch_events=8, normal_share=0.3)["rna"]
    >>> cc.tl.infer_clones(rna, normal=("clone", "normal"))
    >>> bool(cc.metrics.ari(rna.obs["clone"], rna.obs["rna_clone"]) > 0.9)
    True
    """
    rna = modality(data, mod)
    check_key(key_added)
    check_writable(rna, copy)
    check_free(rna, obs=inference_columns(key_added), obsm=[f"X_{key_added}"], uns=[key_added])
    check_replaceable(rna, key_added, "infer_clones")
    expression, is_normal, seed = Expression(rna, layer, use_raw), normal_cells(rna, normal), seed_from(rng)
    mask = select_features(expression.var, mask_var)
    genes, places, references = read_references(expression.var, mask, bool(is_normal.any()))
    samples = rows_by_sample(rna, sample_key)

    chromosomes = places["chromosome"].cat.codes.to_numpy()[genes]
    found = infer(expression, genes, chromosomes, references, is_normal, samples, seed)

    params = {"sample_key": sample_key, "layer": layer, "use_raw": use_raw, "seed": seed}
    entry = fit_entry(
        "infer_clones",
        params,
        mask=user_mask(expression.var, mask_var),
        windows=window_table(found, places),
        n_given_normal=is_normal.sum(),
        n_normal_types=len(references.types),
    )
    data = data.copy() if copy else data
    store(data, mod, **inference_slots(found, key_added), uns={key_added: entry})
    counts = np.count_nonzero(found.clones >= 0), rna.n_obs, max(found.clones.max() + 1, 0)
    logger.info("%d of %d cells are malignant, in %d clones.", *counts)
    return data if copy else None
