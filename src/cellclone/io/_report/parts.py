"""The parts that several kinds of result share."""

from functools import partial

import numpy as np
import pandas as pd

from ... import pl
from ..._arrays.sampling import sample_by_group
from ..._data.modalities import obs_labels
from ..._data.rows import dense
from ...pl._colors import plotted_labels
from ...pl._lookup import UNLABELLED
from .._exports import write_labels
from .results import Result
from .section import Section
from .words import counted, part_of, percent

_MOST_DRAWN_SAMPLES = 100
# t-SNE needs no compiling, unlike UMAP, and takes seconds for this many cells.
_MAP_CELLS = 2500
_CELL_COLUMNS = (
    *("", "_name", "_subclone", "_subtype", "_clade", "_confidence", "_normal", "_p_normal"),
    *("_malignant", "_p_malignant", "_novel", "_outlier", "_outlier_reason"),
)


def cells_and_samples(result: Result, noun: str = "cell") -> str:
    """Count the cells, as in "900 cells from 3 samples"."""
    samples = f" from {result.n_samples:,} samples" if result.n_samples > 1 else ""
    return counted(result.adata.n_obs, noun) + samples


def outlier_clause(result: Result) -> str:
    """Count the outliers, as the end of a sentence, if there are any."""
    n_outliers = int(result.fit.outliers.sum())
    verb = "was set aside as an outlier" if n_outliers == 1 else "were set aside as outliers"
    return f"; {part_of(n_outliers, result.adata.n_obs, 'cell')} {verb}" if n_outliers else ""


def drawn_samples(result: Result) -> list[str]:
    """Return the column of samples if figures can compare them, and otherwise no column."""
    return [str(result.sample_key)] if 1 < result.n_samples <= _MOST_DRAWN_SAMPLES else []


def sample_names(result: Result) -> pd.Categorical:
    """Return a sample for every cell."""
    if result.sample_key is None:
        return pd.Categorical(["All cells"] * result.adata.n_obs)
    labels = obs_labels(result.adata, result.sample_key)
    if drawn_samples(result):
        labels = plotted_labels(result.adata, result.sample_key)
    names = labels.categories.union([UNLABELLED], sort=False)
    return labels.set_categories(names).fillna(UNLABELLED).remove_unused_categories()


def counts_by_sample(result: Result, labels: pd.Categorical) -> pd.DataFrame:
    """Count the cells of each sample, in rows, that have each label."""
    samples = sample_names(result)
    counts = pd.Series(1, range(len(labels))).groupby([samples, labels], observed=False).sum().unstack()
    return counts.rename(index=str, columns=str).rename_axis(index=result.sample_key or "Sample", columns=None)


def with_interval(fractions: pd.DataFrame) -> pd.Series:
    """Put rows of `tl.clone_composition` as "30% (25% to 35%)"."""
    texts = fractions[["fraction", "lower", "upper"]].map(percent)
    return (
        texts["fraction"] + " (" + texts["lower"] + "\N{NO-BREAK SPACE}to\N{NO-BREAK SPACE}" + texts["upper"] + ")"
    ).where(texts["fraction"] != "")


def outlier_reasons(result: Result, usual: str) -> pd.Categorical:
    """Return why each cell is left out, if it is. `usual` stands in where the fit gives an outlier no reason."""
    column = f"{result.key}_outlier_reason"
    given = result.adata.obs[column] if column in result.adata.obs else [None] * result.adata.n_obs
    reasons = pd.Series(np.asarray(given, object)).fillna(usual)
    others = pd.Series("no label", reasons.index).where(obs_labels(result.adata, result.key).isna())
    return pd.Categorical(reasons.where(result.fit.outliers, others))


def add_set_aside(section: Section, title: str, caption: str, reasons: pd.Categorical) -> None:
    """Count the cells that have a reason to be left out, by sample and reason."""
    result = section.result
    if not len(reasons.categories):
        section.add_table(title, "There are none.", pd.DataFrame())
        return
    counts, sizes = counts_by_sample(result, reasons), sample_names(result).value_counts().to_numpy()
    table = counts.map("{:,}".format).rename(columns=lambda reason: reason[0].upper() + reason[1:].replace("_", " "))
    table.insert(0, "Cells", [f"{size:,}" for size in sizes])
    table.insert(1, "Left out", list(map(part_of, counts.sum(axis=1), sizes)))
    section.add_table(f"{title} by sample and reason", caption, table)
    counts.insert(0, "n_cells", sizes)
    section.add_csv("left_out.csv", f"{title} by sample and reason", counts.reset_index(allow_duplicates=True))


def add_cells(section: Section, *further: str | None) -> None:
    """Offer the result's columns of `obs`, and no others of the user's, which may be private."""
    result = section.result
    wanted = [result.sample_key, *(result.key + suffix for suffix in _CELL_COLUMNS), *further]
    columns = [str(column) for column in dict.fromkeys(wanted) if column in result.adata.obs]
    section.add_file("cells.csv", "Every cell with its labels", partial(write_labels, result.adata, columns=columns))


def add_map(section: Section, column: str) -> None:
    """Draw the embedding by the labels in `column` and by sample, with every label among the cells that are drawn."""
    result, field = section.result, f"X_{section.result.key}"
    if field not in result.adata.obsm:
        return
    points = dense(result.adata.obsm[field], np.float32)
    placed = np.flatnonzero(np.isfinite(points).all(axis=1) & ~result.fit.outliers)
    groups = obs_labels(result.adata, column).codes[placed] + 1
    drawn = placed[sample_by_group(groups, _MAP_CELLS, np.random.default_rng(0))]
    result.adata.obsm[field] = np.where(np.isin(np.arange(len(points)), drawn)[:, None], points, np.nan)
    caption = "Each dot is a cell, and similar cells lie together. Distances between groups mean little."
    if len(drawn) < len(placed):
        caption += f" {len(drawn):,} of {len(placed):,} cells are drawn, with some of every group among them."
    options = {"key": result.key, "mod": result.mod, "method": "tsne"}
    section.add_figure("Map of the cells", caption, pl.embedding, color=[column, *drawn_samples(result)], **options)
    section.steps.add("map")


def add_sample_mix(section: Section, column: str, labels: pd.Categorical) -> None:
    """Show and offer how the `labels`, which are those of `column`, are spread over the samples."""
    result, noun = section.result, section.noun
    if drawn_samples(result):
        caption = (
            f"Each bar shows where the cells of one {noun} come from, and the last bar all cells. A {noun} from one "
            "sample alone is special to that sample, or else a technical effect."
        )
        options = {"key": column, "batch_key": result.sample_key, "mod": result.mod}
        section.add_figure(f"Samples in each {noun}", caption, pl.batch_composition, **options)
    counts = counts_by_sample(result, labels).reset_index(allow_duplicates=True)
    section.add_csv("counts.csv", f"Cells of each {noun} in each sample", counts)
