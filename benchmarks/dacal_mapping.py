"""Score `cc.tl.map_query` on RNA: `python benchmarks/dacal_mapping.py [TABLE ...]`."""

import warnings
from collections.abc import Callable
from functools import cache

import numpy as np
import pandas as pd
from _harness import load, measure, print_tables
from anndata import AnnData, read_h5ad
from dacal_accuracy import with_mean
from dacal_scale import blended
from scipy import sparse

import cellclone as cc

TUNED = (
    "pancreas_multi",
    "pancreas_baron_mouse",
    "pbmc_kang_donors",
    "pbmc_kang_ifnb",
    "pbmc_10x_chem",
    "bladder_han",
    "interneurons_tasic",
    "pbmc_10x_3donor",
    "pbmc_zheng_sorted",
    "cell_lines_hashed",
)
# These played no part in choosing the method.
HELD_OUT = (
    "cellbench_3tech",
    "cortex_snare_chen",
    "embryo_chimera",
    "liver_muris_senis",
    "marrow_van_galen",
    "worm_neurons_cao",
)
OTHER_TISSUES = (
    ("pbmc_kang_ifnb", "pancreas_multi"),
    ("pancreas_multi", "pbmc_kang_ifnb"),
    ("pbmc_10x_3donor", "cellbench_rnamix"),
    ("pancreas_baron_mouse", "interneurons_tasic"),
    ("pancreas_multi", "marrow_van_galen"),
    ("marrow_van_galen", "cellbench_3tech"),
    ("pancreas_baron_mouse", "cortex_snare_chen"),
    ("cortex_snare_chen", "liver_muris_senis"),
)
MOST_FITTED = 4000


@cache
def split(name: str, batch: str | None = None, without: str | None = None) -> tuple[AnnData, AnnData]:
    """Return a fitted reference, less one type, and a query: a batch, by default the largest, or every third cell."""
    adata = load(f"rna/{name}")
    adata, batches = adata[adata.obs["cell_type"].notna()], adata.obs["batch"][adata.obs["cell_type"].notna()]
    new = batches == (batch or batches.mode()[0]) if batches.nunique() > 1 else np.arange(adata.n_obs) % 3 == 0
    reference = adata[~new & (adata.obs["cell_type"] != without)]
    reference = reference[np.sort(np.random.default_rng(0).permutation(reference.n_obs)[:MOST_FITTED])].copy()
    cc.tl.dacal(reference, batch_key="batch")
    return reference, adata[new].copy()


def mapped(reference: AnnData, query: AnnData, seed: int = 0) -> pd.DataFrame:
    """Map a query that has lost its published labels, and return for each cell how it fared."""
    cells, truth = AnnData(query.X, query.obs[["batch"]], query.var), query.obs["cell_type"].astype(str).to_numpy()
    cc.tl.map_query(cells, reference, batch_key="batch", labels_key="cell_type", rng=seed)
    right = cells.obs["cell_type"].astype(str) == truth
    return pd.DataFrame(
        {"right": right, "stated": cells.obs["cell_type_probability"], "novel": cells.obs["dacal_novel"]}
    )


def commonest(query: AnnData, count: int) -> dict[str, np.ndarray]:
    sizes = query.obs["cell_type"].value_counts()
    return {kind: (query.obs["cell_type"] == kind).to_numpy() for kind in sizes.index[sizes > 0][:count]}


def donors() -> list[dict]:
    """Leave out and map each donor in turn."""
    batches = load("rna/pancreas_multi").obs["batch"].unique()
    return with_mean([{"donor": batch, **mapped(*split("pancreas_multi", batch)).mean()} for batch in batches])


def small_references() -> list[dict]:
    """Map six donors of blood onto the other two."""
    adata, rows = load("rna/pbmc_kang_donors"), []
    adata = adata[adata.obs["cell_type"].notna()]
    for pair in adata.obs["batch"].cat.categories.to_numpy().reshape(-1, 2):
        known = adata.obs["batch"].isin(pair)
        reference = cc.tl.dacal(adata[known].copy(), batch_key="batch", copy=True)
        rows.append({"reference": ", ".join(map(str, pair)), **mapped(reference, adata[~known]).mean()})
    return with_mean(rows)


def queries() -> list[dict]:
    """Map each set's query whole, in parts and with genes missing, and average each kind over the sets."""
    rows = []
    for name in TUNED + HELD_OUT:
        (reference, query), rng = split(name), np.random.default_rng(0)
        model, padded = reference.uns["dacal"]["model"], query.copy()
        padded.X = sparse.csr_matrix(query.X.multiply(rng.random(query.n_vars) > 0.3))
        parts = {
            "whole": [query],
            "three commonest types, each alone": [query[cells] for cells in commonest(query, 3).values()],
            "5 cells": [query[rng.choice(query.n_obs, 5, replace=False)] for _ in range(5)],
            "30% of genes zero": [padded],
            "300 of the modelled genes": [
                query[:, rng.permutation(model["genes"][model["projection"]["modelled"]])[:300]]
            ],
        }
        for kind, own in parts.items():
            scores = pd.concat([mapped(reference, part).mean() for part in own], axis=1).mean(axis=1)
            rows.append({"sets": "tuned" if name in TUNED else "held out", "query": kind, **scores})
        whole = mapped(reference, query)
        within = pd.concat([whole[cells].mean() for cells in commonest(query, 3).values()], axis=1).mean(axis=1)
        rows.append({**rows[-1], "query": "three commonest types, in the whole", **within})
    return pd.DataFrame(rows).groupby(["sets", "query"], sort=False, as_index=False).mean().to_dict("records")


def left_out(names: tuple[str, ...]) -> list[dict]:
    """Leave each of a query's five commonest types out of the reference in turn."""
    rows = []
    for name in names:
        kinds = commonest(split(name)[1], 5)
        flags = {kind: mapped(*split.__wrapped__(name, None, kind))["novel"] for kind in kinds}
        found = np.array([flags[kind][cells].mean() for kind, cells in kinds.items()])
        others = np.mean([flags[kind][~cells].mean() for kind, cells in kinds.items()])
        rows.append(
            {"set": name, "types": len(found), "over 80%": sum(found > 0.8), "flagged": found.mean(), "others": others}
        )
    return with_mean(rows)


def novel() -> list[dict]:
    return left_out(TUNED)


def held_out() -> list[dict]:
    return left_out(HELD_OUT)


def tissues() -> list[dict]:
    """Map another tissue on three seeds."""
    rows = []
    for known, other in OTHER_TISSUES:
        flagged = [mapped(split(known)[0], split(other)[1], seed)["novel"].mean() for seed in range(3)]
        rows.append({"reference": known, "query": other, "least novel": min(flagged)})
    return rows


def prepare(step: str, n_cells: int, wide: bool) -> Callable:
    reference = read_h5ad(blended(n_cells, wide=wide))
    query = AnnData(reference.X, reference.obs[["batch"]].copy(), reference.var)
    if step == "fit":
        return lambda: cc.tl.dacal(reference, batch_key="batch")
    cc.tl.dacal(reference, batch_key="batch")
    return lambda: cc.tl.map_query(query, reference, batch_key="batch", labels_key="cell_type")


def speed() -> list[dict]:
    """Time fitting 100,000 cells, and mapping as many with their labels."""
    rows = []
    for genes, wide in (("1,194", False), ("20,000", True)):
        times = {
            step: measure(prepare, step, 100_000, wide, warm_up=(step, 2000, False)).seconds for step in ("fit", "map")
        }
        rows.append({"genes": genes, **times, "ratio": times["map"] / times["fit"]})
    return rows


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    print_tables([donors, small_references, queries, novel, held_out, tissues, speed], __doc__)
