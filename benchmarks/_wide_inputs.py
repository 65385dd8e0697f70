"""Simulated inputs for the wide benchmark, written once so that every case can read them in a fresh process."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import anndata as ad
import mudata as md
import numpy as np
import pandas as pd

import cellclone as cc

# Not the seed of any test or tutorial.
SEED = 7919


@dataclass(frozen=True)
class Size:
    """The simulators' options, and the number of DNA cells that go into the callers' text files."""

    clones: dict
    batches: dict
    table_cells: int


_ODD_CELLS = {"normal_share": 0.05, "s_phase_share": 0.03, "noisy_share": 0.02, "doubled_share": 0.01, "rng": SEED}
SIZES = {
    "small": Size(
        {"n_cells": 300, "n_clones": 3, "n_rna_cells": 300, "n_genes": 2000, "bin_size": 2_000_000} | _ODD_CELLS,
        {"n_cells": 1500, "n_types": 6, "n_batches": 3, "n_genes": 1000, "rng": SEED},
        table_cells=50,
    ),
    "large": Size(
        {"n_cells": 20_000, "n_clones": 12, "n_rna_cells": 20_000, "n_genes": 10_000} | _ODD_CELLS,
        {"n_cells": 100_000, "n_types": 30, "n_batches": 20, "n_genes": 5000, "rng": SEED},
        table_cells=1000,
    ),
}


class Inputs:
    """The files of one size. `tumour` and `atlas` already hold both methods' results."""

    def __init__(self, root: Path, size: str) -> None:
        self.folder, self.size = root / size, SIZES[size]

    @cached_property
    def tumour(self) -> md.MuData:
        return md.read_h5mu(self.folder / "tumour.h5mu")

    @cached_property
    def atlas(self) -> ad.AnnData:
        return ad.read_h5ad(self.folder / "atlas.h5ad")

    def write(self) -> None:
        if (self.folder / "atlas.h5ad").exists():  # It is written last.
            return
        self.folder.mkdir(parents=True)
        tumour, atlas = (
            cc.datasets.simulate_clones(**self.size.clones),
            cc.datasets.simulate_batches(**self.size.batches),
        )
        dna = tumour["dna"]
        dna.obs["site"] = pd.Categorical(np.random.default_rng(SEED).choice(["primary", "liver", "lung"], dna.n_obs))
        self._write_calls(dna[: self.size.table_cells])
        self._write_genes(tumour["rna"].var)
        cc.io.write_results(tumour, self.folder / "raw_tumour.h5mu")
        cc.io.write_results(tumour["rna"], self.folder / "rna.h5ad")
        cc.tl.scgal(tumour)
        cc.tl.assign_clones(tumour)
        cc.io.write_results(tumour, self.folder / "tumour.h5mu")
        query = cc.datasets.simulate_batches(**self.size.batches | {"n_cells": atlas.n_obs // 2})
        query.obs = pd.DataFrame({"batch": query.obs["batch"].cat.rename_categories("new_{}".format)})
        cc.io.write_results(query, self.folder / "query.h5ad")
        atlas.obs["arm"] = pd.Categorical(np.resize(["control", "treated"], atlas.n_obs))
        cc.tl.dacal(atlas, batch_key="batch")
        cc.io.write_results(atlas, self.folder / "atlas.h5ad")

    def _save(self, name: str, columns: dict, separator: str = "\t") -> None:
        pd.DataFrame(columns).to_csv(self.folder / name, sep=separator, index=False)

    def _write_genes(self, genes: pd.DataFrame) -> None:
        (self.folder / "genes.gtf").write_text(
            "".join(
                f'chr{chromosome}\tsim\tgene\t{start}\t{end}\t.\t+\t.\tgene_id "{name}"; gene_name "{name}";\n'
                for name, chromosome, start, end in genes[["chromosome", "start", "end"]].itertuples()
            )
        )

    def _write_calls(self, dna: ad.AnnData) -> None:
        """Write the same calls in each caller's layout."""
        dna.to_df().to_csv(self.folder / "wide.csv")
        bins = dna.var.reset_index(drop=True)
        by_cell = dict(zip(dna.obs_names, np.asarray(dna.X), strict=True))
        self._save("SegCopy", {"CHR": bins["chromosome"], "START": bins["start"], "END": bins["end"]} | by_cell)

        row, column = np.indices(dna.shape).reshape(2, -1)
        cell, state = pd.Categorical.from_codes(row, dna.obs_names), np.asarray(dna.X).ravel()
        chromosome, start, end = (bins[name].array[column] for name in ("chromosome", "start", "end"))
        major, minor = state - state // 2, state // 2
        pairs = pd.Categorical.from_codes(state, [f"{n - n // 2}|{n // 2}" for n in range(state.max() + 1)])
        self._save("reads.csv", {"cell_id": cell, "chr": chromosome, "start": start, "end": end, "state": state}, ",")
        self._save("calls.tsv", {"#CHR": chromosome, "START": start - 1, "END": end, "CELL": cell, "CN_STATE": pairs})
        zero_based = {"chrom": chromosome, "start": start - 1, "end": end}
        self._save("profiles.tsv", {"sample_id": cell} | zero_based | {"cn_a": major, "cn_b": minor})
        haplotypes = pairs.rename_categories(lambda pair: pair.replace("|", ","))
        self._save("seacon.tsv", {"cell": cell, "chrom": chromosome, "start": start, "end": end, "hapCN": haplotypes})
        gene = pd.Categorical.from_codes(column, [f"GENE{i}" for i in range(dna.n_vars)])
        calls = {"cell_group_name": cell, "state": np.minimum(state + 1, 6), "gene": gene}
        calls |= {"chr": chromosome, "start": start, "end": end}
        self._save("pred_cnv_genes.dat", {name: values[state != 2] for name, values in calls.items()})  # Changes only.

        # Cell Ranger DNA writes segments, and N - 1 nodes of a tree after the N cells.
        first = (start == 1) | (np.diff(state, prepend=0) != 0)
        segments = pd.DataFrame(
            {"#chrom": chromosome[first], "start": start[first] - 1, "end": end[np.roll(first, -1)], "id": row[first]}
        ).assign(copy_number=state[first])
        nodes = segments[segments["id"] > 0].assign(id=lambda table: table["id"] + dna.n_obs - 1)
        self._save("node_cnv_calls.bed", dict(pd.concat([segments, nodes], ignore_index=True)))

        with (self.folder / "CNV.bed").open("w") as file:
            for number, track in segments.groupby("id"):
                file.write(f'track name="CNV state for {dna.obs_names[number]}"\n')
                track = track[["#chrom", "start", "end"]].assign(state=track["copy_number"].map("{}-somy".format))
                track.to_csv(file, sep="\t", header=False, index=False)
