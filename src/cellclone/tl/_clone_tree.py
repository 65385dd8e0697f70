"""Build the tree of clones."""

import pandas as pd
from anndata import AnnData
from mudata import MuData

from .._data.clones import current_clones
from .._data.modalities import modality
from .._data.options import check_count
from .._genome.tree import build_tree, sample_sex


def clone_tree(
    data: AnnData | MuData,
    clone_key: str = "scgal",
    *,
    sex: str = "auto",
    min_length: int | None = None,
    dna_mod: str = "dna",
    layer: str | None = None,
) -> AnnData:
    """Find the tree that leads from the normal genome to the clones in the fewest copy-number events.

    An event is a gain or a loss along one interval, or a doubling of the whole genome. A segment that is lost entirely
    is not regained. Every clone is a leaf, and one that is the ancestor of others has a branch without events.

    Parameters
    ----------
    data
        Cells by bins of copy numbers, or a MuData with them.
    clone_key
        The column of the DNA's `obs` with the clones, of which there may be 200.
    sex
        "female" or "male", for the X and Y of the root. "auto" takes the sample as male if any clone has a Y or, when
        Y has no bins, if every clone has half as much X as autosomes. Name it for a male tumour that lost its Y.
    min_length
        Shorter segments, in bases, are ignored as the caller's noise. The default is 0.05% of the genome (1.5 Mb).
    dna_mod, layer
        The modality of a MuData, and the layer with the copy numbers; `None` reads the matrix of the fit.

    Returns
    -------
    An AnnData of nodes by segments, in depth-first order from the root, "normal"; `data` is not changed. Ancestors are
    named after the clones below them, as in "0+2".

    - `X` holds each node's copy numbers, up to 12, and `var` the segments' coordinates.
    - `obs` has `parent`, `kind` ("root", "ancestor" or "clone"), `n_events` on the branch above the node,
      `n_doublings` since the root, and `n_cells`.
    - `uns["events"]` has a row for each event: the `node` that it leads to, its `kind` ("gain", "loss" or "doubling"),
      `chromosome`, `start`, `end` and `change` in copies. A branch's rows are in order round its doubling.
    - `uns["newick"]` is the tree as text, and `uns["sex"]` the sex that was used.

    Examples
    --------
    >>> import cellclone as cc
    >>> mdata = cc.datasets.simulate_clones(n_cells=100, n_clones=2, n_rna_cells=0)
    >>> tree = cc.tl.clone_tree(mdata, "clone")
    >>> tree.obs["parent"].to_dict()
    {'normal': nan, 'A+B': 'normal', 'A': 'A+B', 'B': 'A+B'}
    """
    check_count("min_length", min_length, 0)
    dna = modality(data, dna_mod, "dna_mod")
    clones = current_clones(dna, clone_key, layer)
    sex = sample_sex(clones.states, clones.bins, sex)
    tree = build_tree(clones.states, clones.bins, clones.names, sex, min_length)
    sizes = pd.Series(clones.sizes, clones.names).reindex(tree.nodes.index, fill_value=0)
    names = [f"{name}:{start}-{end}" for name, start, end in tree.segments.itertuples(index=False)]
    uns = {"events": tree.events, "newick": tree.newick(), "sex": sex, "clone_key": clone_key}
    if "genome" in dna.uns:
        uns["genome"] = dna.uns["genome"]
    return AnnData(tree.states, obs=tree.nodes.assign(n_cells=sizes), var=tree.segments.set_axis(names), uns=uns)
