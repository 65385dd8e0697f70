"""Build the tree of clones."""

import pandas as pd
from anndata import AnnData
from mudata import MuData

from .._data.alleles import ALLELE_LAYERS
from .._data.binned import bin_names
from .._data.clone_trees import clone_patients, tree_of
from .._data.clones import current_clones, locate_clones, normal_clones
from .._data.options import check_count
from .._genome.karyotype import sample_sex
from ..io._chosen_genes import Genes, chosen_genes


def clone_tree(
    data: AnnData | MuData,
    clone_key: str = "scgal",
    *,
    genes: Genes = None,
    patient_key: str | None = None,
    sex: str = "auto",
    min_length: int | None = None,
    dna_mod: str = "dna",
    layer: str | None = None,
) -> AnnData:
    """Find the tree that leads from the normal genome to the clones in the fewest copy-number events.

    An event is a gain or a loss along one interval, or a doubling of the whole genome. Where the data have
    `layers["cn_a"]` and `layers["cn_b"]`, so is a copy-neutral change of alleles. What is lost entirely is not
    regained. Every clone is a leaf, and one that is the ancestor of others has a branch without events.

    Parameters
    ----------
    data
        Cells by bins of copy numbers, or a MuData with them, or a result of :func:`infer_clones`.
    clone_key
        The column of the DNA's `obs` with the clones, of which there may be 200.
    genes
        The genes to name in the events, as in :func:`clone_genes`. Of the default genes, oncogenes are named in gains
        and tumour suppressors in the other events.
    patient_key
        A column of `obs`. Clones of different patients meet only at the root. By default, that holds for clones that
        share hardly any breakpoints.
    sex
        "female" or "male", for the X and Y of the root. "auto" takes the sample as male if any clone has a Y or, when
        Y has no bins, if every clone has half as much X as autosomes. Name it for a male tumour that lost its Y.
    min_length
        Shorter segments, in bases, are ignored as the caller's noise, unless they amplify or delete one of the
        `genes`. The default is 0.05% of the genome (1.5 Mb).
    dna_mod, layer
        The modality of a MuData, and the layer with the copy numbers; `None` reads the matrix of the fit. So do
        "cn_a" and "cn_b", since a tree needs both.

    Returns
    -------
    An AnnData of nodes by segments, in depth-first order from the root, "normal"; `data` is not changed. Ancestors are
    named after the clones below them, as in "0+2".

    - `X` holds each node's copy numbers, up to 12, and `var` the segments' coordinates. Alleles are layers.
    - `obs` has `parent`, `kind` ("root", "ancestor" or "clone"), `n_events` on the branch above the node,
      `n_doublings` since the root, an ancestor's bootstrap `support`, `n_cells`, and whether a clone is `normal`.
      Nodes of one patient have the same number in `tumour`, from 1.
    - `uns["events"]` has a row for each event: the `node` that it leads to, its `kind` ("gain", "loss", "doubling",
      "loh" or "allelic_shift"), `chromosome`, `start`, `end`, `change` in copies, the arm or bands of its `region`,
      and its `genes`. A branch's rows are in order round its doubling.
    - `uns["newick"]` is the tree as text, `uns["sex"]` the sex that was used, and `uns["relative"]` whether the copy
      numbers come from RNA, which shows no doublings.

    Examples
    --------
    >>> import cellclone as cc
    >>> mdata = cc.datasets.simulate_clones(n_cells=100, n_clones=2, n_rna_cells=0)
    >>> tree = cc.tl.clone_tree(mdata, "clone")
    >>> tree.obs["parent"].to_dict()
    {'normal': nan, 'A+B': 'normal', 'A': 'A+B', 'B': 'A+B'}
    """
    check_count("min_length", min_length, 0)
    dna, _, clone_key = locate_clones(data, clone_key, dna_mod)
    clones = current_clones(dna, clone_key, None if layer in ALLELE_LAYERS else layer)
    patients = clone_patients(dna, clone_key, clones, patient_key)
    tree = tree_of(clones, sex, min_length, chosen_genes(genes, clones, data), patients)
    sizes = pd.Series(clones.sizes, clones.names).reindex(tree.nodes.index, fill_value=0)
    normal = pd.Series(normal_clones(dna, clone_key, clones.labels), clones.names)
    uns = {"events": tree.events, "newick": tree.newick(), "sex": sample_sex(clones.states, clones.bins, sex)}
    return AnnData(
        tree.states,
        obs=tree.nodes.assign(n_cells=sizes, normal=normal.reindex(tree.nodes.index, fill_value=False)),
        var=tree.segments.set_axis(bin_names(tree.segments)),
        layers={} if clones.cn_b is None else {"cn_a": tree.haplotypes[:, 0], "cn_b": tree.haplotypes[:, 1]},
        uns=uns | clones.record(clone_key),
    )
