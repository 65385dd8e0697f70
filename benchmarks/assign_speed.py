"""Time `tl.assign_clones` and `tl.clone_expression` beside scanpy's run from counts to Leiden, on 15,000 genes.

python benchmarks/assign_speed.py
"""

import scanpy as sc
from _harness import hardware, measure
from _peers import leiden, neighbours

import cellclone as cc


def to_leiden(rna):
    rna = rna.copy()
    sc.pp.normalize_total(rna, target_sum=1e4)
    sc.pp.log1p(rna)
    sc.pp.highly_variable_genes(rna, n_top_genes=2000, subset=True)
    sc.pp.scale(rna, max_value=10)
    sc.pp.pca(rna, 30)
    return leiden(neighbours(rna.obsm["X_pca"]))


def prepare(call, n_rna_cells, n_clones, n_genes=15_000):
    mdata = cc.datasets.simulate_clones(n_cells=1000, n_clones=n_clones, n_rna_cells=n_rna_cells, n_genes=n_genes)

    def assign():
        cc.tl.assign_clones(mdata, "clone", key_added="assigned")
        rna = mdata["rna"]
        return f"accuracy {(rna.obsm['assigned_proba'].idxmax(axis=1) == rna.obs['clone']).mean():.3f}"

    def compare():
        return f"{(cc.tl.clone_expression(mdata, 'clone', rna_key='assigned')['kind'] != 'none').sum()} genes differ"

    if call == "clone_expression":
        assign()
    calls = {"scanpy": lambda: f"{to_leiden(mdata['rna']).max() + 1} clusters", "assign_clones": assign}
    return calls.get(call, compare)


if __name__ == "__main__":
    print(hardware())
    small = [(call, 20_000, 8) for call in ("scanpy", "assign_clones", "clone_expression")]
    for call, n_cells, n_clones in [*small, ("assign_clones", 50_000, 20)]:
        result = measure(prepare, call, n_cells, n_clones, warm_up=(call, 300, 3, 3000))
        cost = f"{result.seconds:.1f} s, {result.extra_gib:.2f} GiB above the input"
        print(f"{call}, {n_cells:,} cells, {n_clones} clones: {cost}, {result.value}", flush=True)
