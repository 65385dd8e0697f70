"""The section on clones, from DNA or from RNA alone."""

from contextlib import nullcontext
from functools import partial
from typing import Any

import pandas as pd
from anndata import AnnData

from ... import pl, tl
from ..._data.modalities import obs_labels
from ..._data.ownership import foreign_fields
from ..._data.results import recorded_scale
from ..._genome.cancer_genes import fame_ranks
from ...io._originals import unused_name
from ...pl._colors import label_colors
from .._exports import write_seg
from . import parts
from .results import Result
from .section import Section
from .words import counted, listed, part_of, percent

_MOST_LISTED_GENES = 8
_MOST_SHARED_GENES = 4
# Past this ploidy nearly every bin is a gain, and only a scale relative to it shows the losses.
_POLYPLOID = 2.7
_REASONS = {
    "empty": "Empty cells have no copies, or no calls, in most of the genome.",
    "noisy": "Noisy cells have many short gains and losses, as from a poor library or a cell that is copying its DNA.",
    "distant": "Distant cells are unlike every clone, and have no relatives.",
    "ploidy": "Under ploidy are cells of a clone whose copy numbers were all multiplied, as by doubling or halving.",
}


def _notable(genes: pd.DataFrame, relative: bool) -> dict[str, pd.DataFrame]:
    """Pick the rows in which a gene has changed in the way that drives tumours. RNA shows only broad changes."""
    role = genes.get("role", pd.Series(None, genes.index)).astype(object)
    up, down = genes[role != "suppressor"], genes[role != "oncogene"]
    if relative:
        gained, lost = up["call"].isin(["gain", "amplification"]), down["call"].isin(["loss", "deletion"])
        return {"Gained": up[gained], "Lost": down[lost]}
    return {"Amplified": up[up["call"] == "amplification"], "Deleted": down[down["call"] == "deletion"]}


def _gene_lists(rows: pd.DataFrame, by: str) -> pd.Series:
    groups = rows.groupby(by, observed=True)["gene"]
    return pd.Series({name: listed(genes.unique(), _MOST_LISTED_GENES) for name, genes in groups}, dtype=object)


def _shared_changes(notable: dict[str, pd.DataFrame], tumour: pd.Index) -> str:
    """Name the genes that every tumour clone has changed, as in "MYC amplified and CDKN2A deleted"."""
    phrases = []
    for change, rows in notable.items():
        copies = (
            rows[rows["clone"].isin(tumour)].groupby("gene", observed=True, sort=False)["state"].agg(["count", "min"])
        )
        shared = copies[copies["count"] == len(tumour)].sort_values("min", ascending=False, kind="stable")
        if len(shared):
            phrases.append(f"{listed(shared.index, _MOST_SHARED_GENES)} {change.lower()}")
    return ", and ".join(phrases)


def _finding_in_rna(result: Result, fractions: pd.DataFrame) -> str:
    """Lead with how many cells are malignant, which expression tells more surely than it tells genes or clones."""
    tumour, start = fractions[~fractions["normal"]], f"Gene expression of {parts.cells_and_samples(result)} suggests"
    if tumour.empty:
        return f"{start} that none is malignant. It would miss a tumour without large gains or losses of DNA."
    n_malignant = part_of(int(tumour["n_cells"].sum()), result.adata.n_obs)
    first = f"{start} that {n_malignant} are malignant, and that they form {counted(len(tumour), 'clone')}."
    if result.n_samples < 2:
        return first
    counts = parts.counts_by_sample(result, obs_labels(result.adata, result.key))
    shares = counts[list(tumour.index)].sum(axis=1) / counts.sum(axis=1)
    least, most = (f"{percent(shares[name])} in sample {name}" for name in (shares.idxmin(), shares.idxmax()))
    return first if shares.min() == shares.max() else f"{first} The malignant share runs from {least} to {most}."


def _mark_tumours(result: Result, tree: AnnData) -> str | None:
    """If the clones are of unrelated tumours, number these in a new column of the cells, and return its name."""
    tumours = tree.obs.query("kind == 'clone' and not normal")["tumour"]
    if tumours.nunique() < 2:
        return None
    column = unused_name("tumour", result.adata.obs)
    numbers = pd.Series(pd.factorize(tumours, sort=True)[0] + 1, tumours.index).astype(str)
    result.adata.obs[column] = pd.Categorical(numbers.reindex(obs_labels(result.adata, result.key).astype(object)))
    return column


def _finding_in_dna(
    result: Result, fractions: pd.DataFrame, notable: dict[str, pd.DataFrame], tumour_key: str | None
) -> str:
    tumour, start = fractions[~fractions["normal"]], f"The DNA of {parts.cells_and_samples(result)} shows"
    if tumour.empty:
        return f"{start} no tumour clone: the cells look normal{parts.outlier_clause(result)}."
    first = f"{start} {counted(len(tumour), 'tumour clone')}"
    if n_normal := int(fractions["n_cells"].sum() - tumour["n_cells"].sum()):
        first += f" and {part_of(n_normal, result.adata.n_obs, 'normal cell')}"
    first += f"{parts.outlier_clause(result)}."
    if tumour_key is not None:
        tumours = f"{result.adata.obs[tumour_key].nunique()} unrelated tumours"
        return f"{first} The clones share so few breakpoints that they form {tumours}, as of different patients."
    shared = _shared_changes(notable, tumour.index)
    if len(tumour) == 1:
        return f"{first} The clone has {shared}." if shared else first
    largest = tumour["n_cells"].idxmax()
    second = f"The largest, clone {largest}, holds {percent(tumour.at[largest, 'fraction'])} of the tumour cells"
    return f"{first} {second}, and every clone has {shared}." if shared else f"{first} {second}."


def _add_summary(
    section: Section,
    fractions: pd.DataFrame,
    ploidies: pd.Series,
    notable: dict[str, pd.DataFrame],
    tumour_key: str | None,
) -> None:
    result = section.result
    columns = {
        "Cells": fractions["n_cells"].map("{:,}".format),
        "Share of tumour": parts.with_interval(fractions).mask(fractions["normal"], "normal cells"),
        "Ploidy": ploidies.dropna().map("{:.1f}".format),
    }
    if (patient_key := tumour_key or result.fit.params.get("sample_key")) in result.adata.obs:
        # Patients have tumours of their own, so a share of them all would mean nothing.
        apart = tl.clone_composition(result.data, patient_key, result.key, mod=result.mod).query("~normal")
        apart = apart.sort_values("n_cells").drop_duplicates("clone", keep="last")
        apart = apart.set_index(apart["clone"].astype(str))
        columns = {"Tumour" if tumour_key else "Sample": apart[patient_key].astype(str)} | columns
        columns["Share of tumour"] = parts.with_interval(apart).combine_first(columns["Share of tumour"])
    for change, rows in notable.items():
        columns[change] = _gene_lists(
            rows.sort_values("state", key=lambda state: -abs(state - 2), kind="stable"), "clone"
        )
    caption = "A clone is a group of cells with the same gains and losses of DNA. Shares have 95% intervals."
    if result.method == "infer_clones":
        caption += " These are inferred from expression, which shows only changes that span many genes."
    else:
        caption += " Ploidy is the mean number of copies, which is 2 in a normal cell."
    table = pd.DataFrame(columns, fractions.index).rename_axis("Clone")
    section.add_table("The clones", caption, table, label_colors(result.data, result.mod, result.key))


def _add_heatmaps(section: Section, profiles: AnnData) -> None:
    result = section.result
    place: dict[str, Any] = {"clone_key": result.key, "dna_mod": result.mod}
    colors = "Blue marks a loss, grey two copies, and orange to red a gain."
    if profiles.uns["relative"]:
        colors = "Blue marks where genes are expressed less than expected, as after a loss, and red where more."
    caption = f"Each row is a cell, and the chromosomes run from left to right. {colors}"
    section.add_figure(
        "Copy numbers of the cells", caption, pl.clone_heatmap, annotate=parts.drawn_samples(result), **place
    )
    is_polyploid = bool(profiles.obs["ploidy"].max() > _POLYPLOID)
    caption = "Each row is what most cells of a clone have" + (", relative to its ploidy." if is_polyploid else ".")
    scale = "ploidy" if is_polyploid else "copies"
    section.add_figure("Profiles of the clones", caption, pl.clone_heatmap, consensus=True, scale=scale, **place)
    if "cn_b" in profiles.layers:
        caption = "How each clone's copies divide between the two parental chromosomes. LOH means that one is gone."
        section.add_figure("Alleles of the clones", caption, pl.clone_heatmap, consensus=True, scale="alleles", **place)
    about = "The clones' segments, for IGV"
    section.add_file("segments.seg", about, partial(write_seg, result.data, **place))


def _add_branches(section: Section, tree: AnnData) -> None:
    """List the genes that each branch changes, for which the figure has too little room."""
    nodes, events = tree.obs[tree.obs["n_events"] > 0], tree.uns["events"]
    genes = events.assign(gene=events["genes"].astype(str).str.split(", ")).explode("gene").query("gene != ''")
    # Long lists are cut, so the largest changes come first, and among those the best-known genes.
    genes = genes.assign(size=-genes["change"].abs(), rank=fame_ranks(genes["gene"])).sort_values(["size", "rank"])
    columns = {
        "Support": nodes["support"].dropna().map("{:.2f}".format),
        "Events": nodes["n_events"],
        "Genome doubled": pd.Series("yes", list(events.query("kind == 'doubling'")["node"].unique()), object),
    }
    for kind, title in {"gain": "Genes gained", "loss": "Genes lost", "loh": "Genes that lost an allele"}.items():
        columns[title] = _gene_lists(genes[genes["kind"] == kind], "node")
    table = pd.DataFrame(columns, nodes.index).rename(index=lambda name: name.replace("+", " + "))
    caption = "Each branch that has events is named after the clones below it. The download has every event."
    section.add_table("Genes on the branches", caption, table.rename_axis("Branch to"))


def _add_tree(section: Section, tree: AnnData) -> None:
    result = section.result
    options = {"clone_key": result.key, "dna_mod": result.mod, "genes": result.choices.genes}
    caption = (
        "The simplest history that leads from a normal genome to the clones. Each row is a branch, with its gains and "
        "losses along the genome and the genes in them. A number in square brackets is the branch's support: treat "
        "those below 0.9 as uncertain."
    )
    section.add_figure("How the clones arose", caption, pl.clone_tree, **options)
    _add_branches(section, tree)
    section.add_csv("events.csv", "Every event on each branch of the tree", tree.uns["events"])
    section.add_file(
        "tree.nwk", "The tree, in Newick format", lambda path: path.write_text(tree.uns["newick"], "utf-8")
    )
    section.steps.add("tree")


def add_fractions(section: Section, tumour_key: str | None = None) -> None:
    """Show and offer the clones' fractions in each sample, and along time if the user named a column for it."""
    result, time_key = section.result, section.result.choices.time_key
    place: dict[str, Any] = {"clone_key": result.key, "mod": result.mod}
    if samples := parts.drawn_samples(result):
        # Without DNA, the share of cells that are malignant is itself a finding.
        with_normal = result.method == "infer_clones"
        caption = "Each bar is a sample, with the number of cells that it rests on in brackets."
        section.add_figure(
            "Clones by sample", caption, pl.clone_composition, samples, include_normal=with_normal, **place
        )
    if time_key in result.adata.obs:
        caption = "Each clone grows out of its ancestor. Only the widths at the white lines are measured."
        section.add_figure("Clones over time", caption, pl.clone_fish, time_key, **place)
    with section.optional("the fractions by sample"):
        fractions = tl.clone_composition(result.data, result.sample_key or tumour_key, **place)
        section.add_csv("fractions.csv", "Each clone's share of each sample's tumour cells", fractions)


def _has_called_states(result: Result) -> bool:
    """Tell whether the fit read a layer of `pp.call_states`, which is the one layer of ours with no scale on record."""
    layer = result.fit.params.get("layer")
    if layer is None or layer not in result.adata.layers:
        return False
    return not foreign_fields(result.adata, layers=[layer]) and recorded_scale(result.adata, layer) is None


def describe(result: Result) -> Section:
    """Describe a result of `tl.scgal` or `tl.infer_clones`."""
    relative = result.method == "infer_clones"
    section = Section(result, "Clones from RNA alone" if relative else "Tumour clones", "clone")
    fractions = tl.clone_composition(result.data, clone_key=result.key, mod=result.mod)
    fractions = fractions.set_index(fractions["clone"].astype(str))
    has_tumour = not fractions["normal"].all()
    parts.add_cells(section)
    if _has_called_states(result):
        section.steps.add("states")

    profiles, tree, notable = None, None, {}
    with section.optional("the copy numbers and the tree"):
        profiles = tl.clone_profiles(result.data, result.key, dna_mod=result.mod, rna_mod=result.mod)
    if profiles is not None and has_tumour:
        # Genes that the user named must be found. The default ones exist for two builds only.
        with section.optional("the genes") if result.choices.genes is None else nullcontext():
            genes = tl.clone_genes(result.data, result.choices.genes, clone_key=result.key, dna_mod=result.mod)
            notable = _notable(genes[~genes["normal"]], relative)
            section.add_csv("genes.csv", "Each clone's copies of each gene", genes)
            section.steps.add("genes")
        with section.optional("the tree"):
            tree = tl.clone_tree(result.data, result.key, genes=result.choices.genes, dna_mod=result.mod)
    tumour_key = None if tree is None or relative else _mark_tumours(result, tree)
    if relative:
        section.finding = _finding_in_rna(result, fractions)
    else:
        section.finding = _finding_in_dna(result, fractions, notable, tumour_key)
    _add_summary(section, fractions, pd.Series() if profiles is None else profiles.obs["ploidy"], notable, tumour_key)
    if profiles is not None:
        _add_heatmaps(section, profiles)
    if tree is not None:
        _add_tree(section, tree)
    if has_tumour:
        add_fractions(section, tumour_key)
    reasons = parts.outlier_reasons(result, "fits no clone")
    meanings = [_REASONS[reason] for reason in reasons.categories if reason in _REASONS]
    caption = " ".join(["These cells count in no profile, tree or fraction.", *meanings])
    parts.add_set_aside(section, "Outliers", caption, reasons)
    return section
