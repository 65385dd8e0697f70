"""Score `cc.tl.dacal`: `python benchmarks/dacal_accuracy.py [TABLE ...]`.

Every score on a real set comes from the merge rule that was fitted without that set and those that share its cells.
"""

import ast
import time
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, replace
from functools import cache, partial
from itertools import combinations
from pathlib import Path
from unittest.mock import patch

import _peers
import numpy as np
import pandas as pd
import torch
from _harness import load, print_tables
from anndata import AnnData
from assays import CITE, load_joint
from dacal_rule import FIRST_SEVEN, SETS, left_out_rule
from sklearn.neighbors import NearestNeighbors
from threadpoolctl import threadpool_limits

import cellclone as cc
from cellclone._models.dacal import consensus, default, denoising, merging
from cellclone._models.dacal.config import PRESETS, THRESHOLDS

SEEDS = range(3)
BEST_RESOLUTION = 0.2
FURTHER_TUMOURS = {
    "ovarian_rna": "cell_type",
    "lymphoma_rna": "cell_type",
    "oligodendroglioma_rna": "cell_type",
    "lung_lines_rna": "clone",
}
# These act on subtypes, confidence, queries, peaks, empty droplets or padding, or are too small a count to scale.
WITHOUT_EFFECT = (
    "same_subtype",
    "between_types",
    "most_doubt",
    "held_fraction",
    "novel_distance",
    "most_peak_axes",
    "peak_separation",
    "shallow_counts",
    "shallow_fraction",
    "padded_fraction",
    "offset_rounds",
)
SMALL_SETS = ("marrow_schlitzer", "liver_muris_senis", "melanoma_sade_feldman", "cellbench_rnamix", "lung_zilionis")


def fit(adata: AnnData, name: str | None = None, **options) -> AnnData:
    """Fit a copy that has no labels, without the set `name` in the rule, and return its results beside the labels."""
    blind = AnnData(adata.X, obs=adata.obs[["batch"]], var=adata.var[[]])
    rule = consensus.fitted_rule() if name is None else left_out_rule(name)
    with patch.object(consensus, "fitted_rule", lambda: rule):
        cc.tl.dacal(blind, batch_key="batch", **options)
    return AnnData(obs=blind.obs.assign(cell_type=adata.obs["cell_type"]), obsm=blind.obsm)


@cache
def fitted(name: str, seed: int) -> AnnData:
    """Fit a set with its cells in an order of the seed's own."""
    adata = load(f"rna/{name}")
    order = np.random.default_rng(seed).permutation(adata.n_obs)
    return fit(adata[order], name, rng=seed)[np.argsort(order)].copy()


def ari(result: AnnData) -> float:
    return cc.metrics.ari(result.obs["cell_type"], result.obs["dacal"])


def subtype_f1(result: AnnData) -> float:
    return cc.metrics.f1(result.obs["cell_type"], result.obs["dacal_subtype"], matching="majority", min_cells=10)


def mixing(result: AnnData) -> float:
    return cc.metrics.batch_mixing(result.obsm["X_dacal"], result.obs["batch"], result.obs["cell_type"])


def purity(result: AnnData) -> float:
    """Return the fraction of a cell's 15 neighbours that have its type, averaged over the types."""
    types = pd.Categorical(result.obs["cell_type"]).codes
    neighbours = NearestNeighbors(n_neighbors=15).fit(result.obsm["X_dacal"]).kneighbors()[1]
    return (
        pd.Series((types[neighbours] == types[:, None]).mean(axis=1))[types >= 0]
        .groupby(types[types >= 0])
        .mean()
        .mean()
    )


def with_mean(rows: list[dict]) -> list[dict]:
    return [*rows, {next(iter(rows[0])): "mean", **pd.DataFrame(rows).mean(numeric_only=True)}]


def harmony_scores(adata: AnnData, resolutions: tuple[float, ...]) -> dict[float, float]:
    graph = _peers.neighbours(_peers.harmony(adata, "batch", 0), 0)
    return {each: cc.metrics.ari(adata.obs["cell_type"], _peers.leiden(graph, each, 0)) for each in resolutions}


def real() -> list[dict]:
    rows = []
    for name in SETS:
        fits = [fitted(name, seed) for seed in SEEDS]
        labels = [result.obs["dacal"] for result in fits]
        rows.append(
            {
                "Set": name,
                "ARI": np.mean([ari(result) for result in fits]),
                "Harmony's ARI": harmony_scores(load(f"rna/{name}"), (BEST_RESOLUTION,))[BEST_RESOLUTION],
                "Between seeds": np.mean([cc.metrics.ari(*pair) for pair in combinations(labels, 2)]),
                "Subtype F1": np.mean([subtype_f1(result) for result in fits]),
                "Published types": fits[0].obs["cell_type"].nunique(),
                "Types found": round(np.mean([found.nunique() for found in labels]), 1),
            }
        )
    return [*with_mean(rows), with_mean(rows[: len(FIRST_SEVEN)])[-1] | {"Set": "mean of the first seven"}]


def further_sets() -> Iterator[tuple[str, AnnData]]:
    """Yield the labelled RNA of the benchmarks for clones and assays, as one batch unless it has batches."""
    for name, column in FURTHER_TUMOURS.items():
        adata = load(f"cn/{name}")
        yield (
            name,
            AnnData(
                adata.X,
                adata.obs.assign(batch=pd.Categorical(["one"] * adata.n_obs), cell_type=adata.obs[column]),
                adata.var[[]],
            ),
        )
    for name in CITE:
        mdata, truth = load_joint(name)
        yield name, AnnData(mdata["rna"].X, mdata.obs[["batch"]].astype(str).assign(cell_type=truth), mdata["rna"].var)


def further() -> list[dict]:
    rows = []
    for name, adata in further_sets():
        score = np.mean([ari(fit(adata, rng=seed)) for seed in SEEDS])
        theirs = harmony_scores(adata, (BEST_RESOLUTION,))[BEST_RESOLUTION]
        rows.append({"Set": name, "ARI": score, "Harmony's ARI": theirs})
    return with_mean(rows)


def confidence() -> list[dict]:
    """Count the cells whose cluster is not the commonest one of their published type, or differs between seeds."""
    tables = []
    for name in SETS:
        obs, other = fitted(name, 0).obs, fitted(name, 1).obs
        named = pd.crosstab(obs["dacal"], obs["cell_type"]).idxmax(axis=1)[obs["dacal"]].to_numpy()
        usual = pd.crosstab(obs["dacal"], other["dacal"]).idxmax(axis=1)[obs["dacal"]].to_numpy()
        wrong = {"unlike its cluster": named != obs["cell_type"], "moves with the seed": usual != other["dacal"]}
        tables.append(pd.DataFrame({"confidence": obs["dacal_confidence"], **wrong})[obs["cell_type"].notna()])
    cells = pd.concat(tables)
    bands = cells.groupby(pd.cut(cells["confidence"], [0, 0.6, 0.8, 0.95, 0.99, 1]).rename("band"), observed=True)
    return bands.mean().assign(cells=bands.size()).reset_index().to_dict("records")


def peer() -> list[dict]:
    """Score scanpy's pipeline with Harmony and Leiden, at the resolutions that users try."""
    scores = pd.DataFrame([harmony_scores(load(f"rna/{name}"), (0.1, BEST_RESOLUTION, 0.5, 1.0)) for name in SETS])
    return [{"Resolution": resolution, "Mean ARI": score} for resolution, score in scores.mean().items()]


def threads() -> list[dict]:
    rows = []
    for name in SETS:
        labels = []
        for count in (1, 2):
            torch.set_num_threads(count)
            with threadpool_limits(count):
                labels.append(fit(load(f"rna/{name}"), name).obs["dacal"])
        rows.append(cc.metrics.ari(*labels))
    return [{"Least ARI between 1 and 2 threads": min(rows)}]


def speed() -> list[dict]:
    """Time both methods from counts to labels, after a first call has loaded their libraries."""
    methods = {"`tl.dacal`": fit, "Harmony with Leiden": partial(_peers.harmony_leiden, resolution=BEST_RESOLUTION)}
    rows = []
    for name in (SETS[-1], *SETS):
        adata, row = load(f"rna/{name}"), {"set": name}
        for label, method in methods.items():
            start = time.perf_counter()
            method(adata)
            row[label] = time.perf_counter() - start
        rows.append(row)
    means = pd.DataFrame(rows[1:]).mean(numeric_only=True)
    return [{"Method": label, "Seconds a set": seconds} for label, seconds in means.items()]


@contextmanager
def thresholds(**changes: float) -> Iterator[None]:
    with patch.dict(vars(THRESHOLDS), changes):
        yield


def mean_scores() -> dict:
    fits, again = ([fit(load(f"rna/{name}"), name, rng=seed) for name in SETS] for seed in range(2))
    measures = {"ARI": ari, "Subtype F1": subtype_f1, "Purity": purity}
    scores = {name: np.mean([score(result) for result in fits]) for name, score in measures.items()}
    pairs = [(first.obs["dacal"], second.obs["dacal"]) for first, second in zip(fits, again, strict=True)]
    return scores | {
        "Mixing": np.mean([mixing(result) for result in fits if result.obs["batch"].nunique() > 1]),
        "Between seeds": np.mean([cc.metrics.ari(*pair) for pair in pairs]),
        "Further ARI": np.mean([ari(fit(adata)) for _, adata in further_sets()]),
    }


def ablation() -> list[dict]:
    zero = torch.zeros(())
    changes = {
        "the default": thresholds(),
        "no training": patch.dict(PRESETS, default=replace(PRESETS["default"], max_epochs=0)),
        "no adversary": patch.object(denoising.Denoiser, "_adversary_loss", lambda *_: zero),
        "no decoder": patch.object(denoising.Denoiser, "_expression_loss", lambda *_: zero),
        "one noise for all genes": thresholds(noise_floor=1e6),
        "one shift a batch": thresholds(offset_rounds=0),
        "no axes for rare types": thresholds(rare_gap=np.inf),
        "the cells' mean as the centre": patch.object(merging, "balanced_centre", lambda *_: 0),
        "one resample": thresholds(resamples=1),
    }
    rows = []
    for label, change in changes.items():
        with change:
            rows.append({"Recipe": label, **mean_scores()})
    return rows


def sensitivity() -> list[dict]:
    """Give the mean ARI with each threshold at 0.8 and 1.25 times its value, and the rule as it is."""
    rows = []
    for name, value in asdict(THRESHOLDS).items():
        if name in WITHOUT_EFFECT:
            continue
        row = {"Threshold": name, "Value": value}
        for factor in (0.8, 1.25):
            with thresholds(**{name: round(value * factor) if isinstance(value, int) else value * factor}):
                row[f"Times {factor}"] = np.mean([ari(fit(load(f"rna/{own}"), own)) for own in SETS])
        rows.append(row)
    return rows


def numbers() -> list[dict]:
    """Count the numbers in the method's source, other than 0, 0.5, 1, 2 and epsilons."""
    rows = []
    for path in sorted(Path(default.__file__).parent.glob("*.py")):
        values = [node.value for node in ast.walk(ast.parse(path.read_text())) if isinstance(node, ast.Constant)]
        counted = [value for value in values if isinstance(value, int | float) and value not in (0.5, 1, 2)]
        rows.append({"file": path.name, "numbers": sum(value > 1e-6 for value in counted)})
    return [*rows, {"file": "all", "numbers": sum(row["numbers"] for row in rows)}]


def paper() -> list[dict]:
    rows = []
    for name in SMALL_SETS:
        result = fit(load(f"rna/{name}"), name, preset="paper")
        rows.append({"Set": name, "ARI": ari(result), "Types found": result.obs["dacal"].nunique()})
    return with_mean(rows)


def confounded() -> list[dict]:
    """Keep two common types each in its own half of the batches."""
    rows = []
    for name in FIRST_SEVEN:
        adata = load(f"rna/{name}")
        types, batches = adata.obs["cell_type"], pd.Categorical(adata.obs["batch"]).codes % 2
        in_both = pd.crosstab(types, batches).min(axis=1).sort_values(ascending=False).index
        for first, second in combinations(in_both[:3], 2):
            result = fit(adata[~((types == first) & (batches == 1) | (types == second) & (batches == 0))].copy(), name)
            shares = pd.crosstab(result.obs["cell_type"], result.obs["dacal"], normalize="index")
            whole, pair = fitted(name, 0), [first, second]
            usual = pd.crosstab(whole.obs["cell_type"], whole.obs["dacal"], normalize="index")
            rows.append(
                {
                    "case": f"{name}: {first}, {second}",
                    "overlap": shares.loc[pair].min().sum(),
                    "overlap with all cells": usual.loc[pair].min().sum(),
                    "mixing of the rest": mixing(result[~result.obs["cell_type"].isin(pair)]),
                    "mixing with all cells": mixing(whole[~whole.obs["cell_type"].isin(pair)]),
                }
            )
    return with_mean(rows)


def many_types() -> list[dict]:
    rows = []
    for seed in SEEDS:
        result = fit(cc.datasets.simulate_batches(n_cells=100_000, n_types=100, rarest_share=0.001, rng=seed))
        table = pd.crosstab(result.obs["cell_type"], result.obs["dacal"]).to_numpy()
        f1 = (2 * table / (table.sum(axis=0) + table.sum(axis=1, keepdims=True))).max(axis=1)
        rows.append({"simulation": seed, "ARI": ari(result), "types": table.shape[1], "F1 of the rarest": f1[-1]})
    return rows


def sizes() -> list[dict]:
    return [
        {"true types": n_types, "simulation": seed}
        | {
            n_cells: fit(cc.datasets.simulate_batches(n_cells=n_cells, n_types=n_types, n_batches=4, rng=seed))
            .obs["dacal"]
            .nunique()
            for n_cells in (2000, 200_000)
        }
        for n_types in (1, 10)
        for seed in SEEDS
    ]


def alpha() -> list[dict]:
    adata, rows = cc.datasets.simulate_batches(n_cells=32_000, n_types=10, n_batches=4), []
    for value in (1e-200, 1e-100, 1e-50, 1e-10, 1e-2, 1):
        result = fit(adata, alpha=value)
        truth, found = result.obs["cell_type"], result.obs["dacal"]
        scores = {score.__name__: score(truth, found) for score in (cc.metrics.nmi, cc.metrics.ari, cc.metrics.f1)}
        scores["silhouette"] = cc.metrics.silhouette(result.obsm["X_dacal"], found)
        rows.append({"alpha": f"{value:g}", **scores, "mean": np.mean([*scores.values()]), "types": found.nunique()})
    return rows


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    tables = [
        real,
        further,
        confidence,
        threads,
        speed,
        confounded,
        ablation,
        peer,
        sensitivity,
        many_types,
        sizes,
        alpha,
        paper,
        numbers,
    ]
    print_tables(tables, __doc__)
