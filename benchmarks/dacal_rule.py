"""Fit DACAL's merge rule to the labelled sets, and write it to the package: `python benchmarks/dacal_rule.py`.

Each set is embedded as it is and in altered forms: with fewer cells, types, batches, counts or genes. Simulations add
what no labelled set has, such as very many types. The groups of each are merged by a plain
rule that has seen no labels, and the fitted rule learns from how each of those merges changed the ARI.

The rules that were fitted without each family of sets go to `dacal_left_out.json`, for `dacal_accuracy.py`.
"""

import json
import pickle
import tempfile
import warnings
import zlib
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from _harness import load
from anndata import AnnData
from scipy import sparse
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import adjusted_rand_score
from sklearn.preprocessing import StandardScaler

import cellclone as cc
from cellclone._data.expression import Expression
from cellclone._models.dacal import consensus, default, merging
from cellclone._models.dacal.config import THRESHOLDS, Config
from cellclone._models.dacal.counts import Design, Selection, panel_of
from cellclone._models.dacal.screening import screened_sample
from cellclone._models.runtime import seeded

FIRST_SEVEN = (
    "pancreas_multi",
    "pancreas_baron_mouse",
    "pbmc_kang_donors",
    "pbmc_kang_ifnb",
    "pbmc_10x_chem",
    "cellbench_3tech",
    "cellbench_rnamix",
)
SETS = (
    *FIRST_SEVEN,
    "bladder_han",
    "cell_lines_hashed",
    "cortex_snare_chen",
    "embryo_chimera",
    "interneurons_tasic",
    "liver_muris_senis",
    "lung_zilionis",
    "marrow_schlitzer",
    "marrow_van_galen",
    "melanoma_sade_feldman",
    "pancreas_cross_species",
    "pbmc_10x_3donor",
    "pbmc_zheng_sorted",
    "worm_neurons_cao",
)
# Sets whose names begin alike share cells, or may, and are left out together.
SHARING_CELLS = ("pancreas", "pbmc_kang", "pbmc_10x", "cellbench")
LEFT_OUT_FILE = Path(__file__).with_name("dacal_left_out.json")
CACHE = Path(tempfile.gettempdir()) / "cellclone-benchmarks" / "rule"
N_ALTERED, ALTERED_CELLS = 8, 2500

DISTANT = ["chord", "log_linkage", "log_fraction", "inverse_separation", "batch_association"]
ISOLATED = ["log_gap", "log_conductance", "chord", "log_fraction", "markers"]
PLAIN_RULE = merging.MergeRule(
    {"intercept": -2.5, "chord": 2.5, "log_linkage": -0.7, "log_fraction": 0.3, "log_gap": 1}, {"intercept": -20}
)
ALTERED_WEIGHT, SIMULATED_WEIGHT = 0.25, 10.0
# What a wrong split costs in lost types: by itself, and for each unit of ARI.
ISOLATION_COST, ARI_COST = 0.3, 100.0
RIDGE = 0.02


def family(name: str) -> str:
    return next((start for start in SHARING_CELLS if name.startswith(start)), name)


def altered(adata: AnnData, rng: np.random.Generator) -> AnnData:
    """Return some of a set's types in other proportions, perhaps from one batch, with fewer counts or genes."""
    adata = AnnData(Expression(adata).read(slice(None)), adata.obs)
    if rng.random() < 0.3 and (largest := adata.obs["batch"] == adata.obs["batch"].mode()[0]).sum() > 300:
        adata = adata[largest]
    sizes = adata.obs["cell_type"].value_counts()
    common = sizes.index[sizes >= 40]
    kept = rng.choice(common, rng.integers(2, len(common) + 1), replace=False)
    kept = [*kept, *sizes.index[sizes < 40][: len(kept) // 2]]
    odds = pd.Series(sizes[kept] ** -rng.uniform(0, 1) * rng.lognormal(0, 0.5, len(kept)), kept)
    weights = adata.obs["cell_type"].astype(object).map(odds).fillna(0).to_numpy(float)
    n_cells = min(np.count_nonzero(weights), int(np.exp(rng.uniform(np.log(400), np.log(ALTERED_CELLS)))))
    adata = adata[np.sort(rng.choice(len(weights), n_cells, replace=False, p=weights / weights.sum()))].copy()
    if rng.random() < 0.3 and np.median(adata.X.sum(axis=1)) > 1000:
        counts = sparse.csr_array(adata.X)
        counts.data = rng.binomial(np.rint(counts.data).astype(np.int64), rng.uniform(0.25, 0.6)).astype(np.float32)
        adata.X = counts
    if rng.random() < 0.3 and adata.n_vars > 5000:
        adata = adata[:, rng.random(adata.n_vars) < 0.3].copy()
    return adata


def simulations() -> Iterator[AnnData]:
    shapes = [(60, 2), (600, 4), (3000, 8), (3000, 20), (4000, 60), (300, 3), (600, 5), (1000, 6)]
    for seed, (n_cells, n_types) in enumerate(shapes, 103):
        for n_genes in (500, 2000)[n_types > 10 :]:
            yield cc.datasets.simulate_batches(n_cells=n_cells, n_types=n_types, n_genes=n_genes, rng=seed)


def forms(name: str) -> Iterator[AnnData]:
    """Yield a set as it is, then its altered forms."""
    if name == "simulated":
        yield from simulations()
        return
    adata, rng = load(f"rna/{name}"), np.random.default_rng(zlib.crc32(name.encode()))
    yield adata
    yield from (altered(adata, rng) for _ in range(N_ALTERED))


@dataclass(frozen=True)
class Problem:
    """Embedded cells with their known types, which are -1 where there is none."""

    cells: merging.Embedded
    types: np.ndarray


def embedded(adata: AnnData, seed: int = 0) -> Problem:
    batches = pd.Categorical(adata.obs["batch"]).remove_unused_categories()
    cells, cpu = Selection(Expression(adata, batches=batches)), torch.device("cpu")
    panel = panel_of(["rna"], [adata.var_names])
    sample = screened_sample(cells, Design.of_batches(batches.codes.astype(np.intp)), Config.max_cells, seed, panel)
    with seeded(seed, cpu):
        result = default.embed_sample(sample.counts, None, panel[sample.measured], Config(), seed, cpu).cells
    return Problem(result, pd.factorize(adata.obs["cell_type"])[0][sample.rows])


def problems(name: str) -> list[Problem]:
    """Embed every form of a set, or read them from the cache. Delete that folder after changing the embedding."""
    if not (path := CACHE / f"{name}.pickle").exists():
        CACHE.mkdir(parents=True, exist_ok=True)
        path.write_bytes(pickle.dumps([(problem.cells, problem.types) for problem in map(embedded, forms(name))]))
    return [Problem(*fields) for fields in pickle.loads(path.read_bytes())]


def merges(problem: Problem, seed: int) -> pd.DataFrame:
    """Merge one mixture by the plain rule, and describe each merge by its evidence and its effect."""
    cells, known = problem.cells, problem.types >= 0
    size = consensus.mixture_size(len(known), max(THRESHOLDS.components, 2 * (problem.types.max() + 1)))
    labels = consensus.over_cluster(cells.embedding, size, Config.alpha, seed)
    merger = consensus.Merger(cells, labels)
    linkage, _ = merging.merge_groups(merger.groups(labels), PLAIN_RULE)
    groups, nodes, rows = merger.groups(labels), list(range(labels.max() + 1)), []
    score = adjusted_rand_score(problem.types[known], labels[known])
    for pair in linkage[:, :2].astype(int):
        first, second = nodes[pair[0]], nodes[pair[1]]
        row = {name: value[0] for name, value in groups.evidence(np.array([first]), np.array([second])).items()}
        one, other = (np.bincount(problem.types[known & (labels == side)], minlength=size) for side in (first, second))
        row["unlike"] = 1 - one @ other / (np.linalg.norm(one) * np.linalg.norm(other) + 1e-9)
        groups.absorb(first, second)
        labels = np.where(labels == second, first, labels)
        nodes.append(first)
        before, score = score, adjusted_rand_score(problem.types[known], labels[known])
        rows.append(row | {"gain": score - before})
    return pd.DataFrame(rows)


def training_table() -> pd.DataFrame:
    tables = []
    for name in (*SETS, "simulated"):
        for place, problem in enumerate(problems(name)):
            form = "simulated" if name == "simulated" else "altered" if place else "whole"
            for seed in range(3 if form == "whole" else 1):
                tables.append(merges(problem, seed).assign(family=family(name), form=form))
    return pd.concat(tables, ignore_index=True)


def logistic(table: pd.DataFrame, for_apart: pd.Series, for_together: pd.Series) -> dict[str, float]:
    """Fit the probability of two types, given the weight that each merge has for either answer."""
    weights = np.r_[for_apart, for_together] / (for_apart.sum() + for_together.sum())
    inputs, answers = np.vstack([table, table]), np.repeat([True, False], len(table))
    scaler = StandardScaler().fit(inputs, sample_weight=weights)
    regression = LogisticRegression(C=1 / RIDGE).fit(scaler.transform(inputs), answers, weights)
    slopes = regression.coef_[0] / scaler.scale_
    fitted = {"intercept": regression.intercept_[0] - slopes @ scaler.mean_, **dict(zip(table, slopes, strict=True))}
    return {name: round(float(value), 3) for name, value in fitted.items()}


def fit_rule(table: pd.DataFrame) -> merging.MergeRule:
    """Fit `distant` to the ARI of the real sets, and `isolated` to the types of all groups, however small."""
    weights = table["form"].map({"whole": 1, "altered": ALTERED_WEIGHT, "simulated": SIMULATED_WEIGHT})
    gains = table["gain"] * weights * (table["form"] != "simulated")
    distant = logistic(table[DISTANT], (-gains).clip(lower=0), gains.clip(lower=0))
    # Splitting a type wrongly does harm by its size, and losing a type does harm however rare that is.
    harm = weights * (1 - table["unlike"]) * (ISOLATION_COST + table["gain"].clip(lower=0) * ARI_COST)
    return merging.MergeRule(distant, logistic(table[ISOLATED], weights * table["unlike"], harm))


def left_out_rule(name: str) -> merging.MergeRule:
    """Return the rule that was fitted without a set and those that share its cells."""
    return merging.MergeRule(**json.loads(LEFT_OUT_FILE.read_text())[family(name)])


def write_rules(table: pd.DataFrame) -> None:
    merging.RULE_FILE.write_text(json.dumps(asdict(fit_rule(table)), indent=2) + "\n")
    left_out = {name: asdict(fit_rule(table[table["family"] != name])) for name in sorted(set(map(family, SETS)))}
    LEFT_OUT_FILE.write_text(json.dumps(left_out, indent=2) + "\n")


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    cc.settings.progress = False
    write_rules(training_table())
    print(merging.RULE_FILE.read_text())
