import subprocess
import sys
from pathlib import Path

import anndata as ad
import h5py
import mudata as md
import numpy as np
import pandas as pd
import pytest

import cellclone as cc
from cellclone.cli._messages import one_line
from cellclone.cli._parser import build_parser
from cellclone.cli._samples import sample_names


def test_help_imports_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "cellclone", "scgal", "--help"]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = {line.split("|")[-1].strip() for line in result.stderr.splitlines()}
    assert "--n-clones" in result.stdout
    assert "cellclone.cli" in imported
    assert not imported & {"numpy", "pandas", "anndata", "torch", "pyarrow"}


def test_an_error_names_the_real_flag(run, atlas):
    atlas.write_h5ad("in.h5ad")
    assert "`--seed` must be" in run("dacal in.h5ad -o out.h5ad --seed -1")[2]


@pytest.mark.parametrize(
    ("code", "flag"),
    [
        ("header=False", "--no-header"),
        ("annotations=['n reads', 'gc']", "--annotations 'n reads' gc"),
        ("annotations=('type', ['T cell', 'B'])", "--annotations type 'T cell' B"),
        ("sep=';'", "--sep ';'"),
        ("cc.io.read_chisel", "--format chisel"),
        ("input", "input"),
        ("obs['layer']", "obs['layer']"),
    ],
)
def test_advice_can_be_typed_as_it_stands(code, flag):
    flags = build_parser().parse_args(["scgal", "a.csv", "-o", "a.h5ad"]).flags
    assert one_line(f"Pass `{code}`.", flags) == f"Pass `{flag}`."


def test_scgal_passes_a_tables_layout_to_its_reader(run, tumour):
    table = tumour["dna"].to_df().T.assign(depth=8114)
    Path("calls.txt").write_text("exported by hand\n" + table.to_csv(sep="\t"))
    status, _, errors = run("scgal calls.txt --sep tab --skiprows 1 --cells columns --annotations depth -o out.h5ad")
    assert status == 0, errors
    np.testing.assert_array_equal(ad.read_h5ad("out.h5ad").X, tumour["dna"].X)


def test_a_usage_error_is_one_line(run, capsys):
    with pytest.raises(SystemExit, match="2"):
        run("scgal calls.csv")
    assert capsys.readouterr().err.count("\n") == 1


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("scgal absent.csv -o a.h5ad", "There is no file or folder absent.csv."),
        ("scgal calls.csv -o old.h5ad", "old.h5ad exists. Choose another name, or pass `--overwrite`."),
        ("scgal old.h5ad -o old.h5ad --overwrite", "old.h5ad is also an input"),
        ("scgal calls.csv -o a.h5ad --seg x --bed x", "x is also an input or another output"),
        ("scgal calls.csv -o a.txt", "End the name in .h5ad or .zarr"),
        ("scgal calls.csv -o absent/a.h5ad", "There is no folder absent"),
        ("scgal calls.csv -o a.h5ad --seg a.seg", "has no coordinates"),
        ("scgal calls.csv -o a.h5ad --metrics calls.csv", "`--metrics` does not apply to calls.csv"),
        ("scgal calls.csv -o a.h5ad --ploidy 2", "Leave `--ploidy` out, or pass `--scale ratio`"),
        ("scgal calls.csv -o a.h5ad --scale ratio", "Only 3 bins have values"),
        ("dacal old.h5ad old.h5ad -o a.h5ad", "are the same input"),
        ("scgal calls.csv -o a.h5ad --format chisel", "has no column named"),
        ("scgal old.h5ad -o a.h5ad", "old.h5ad is not a complete"),
        ("scgal calls.csv -o a.h5ad --labels a.xlsx", "not the .xlsx format"),
        ("scgal calls.csv -o a.h5ad --report old.h5ad --overwrite", "End the name in .html"),
        ("scgal calls.csv -o a.h5ad --report absent/a.html", "There is no folder absent"),
        ("scgal calls.csv -o a.h5ad --tree calls.csv --overwrite", "calls.csv is also an input"),
        ("scgal calls.csv -o a.h5ad --time-key day", "Set `--time-key` to one of"),
        ("scgal calls.csv -o a.h5ad --sample-key site", "Set `--sample-key` to one of"),
        ("scgal calls.csv -o a.h5ad --min-divergence 5", "`--min-divergence` is a fraction of the genome"),
        ("scgal -o a.h5ad", "There is no input"),
        ("map calls.csv --reference old.h5ad -o old.h5ad --overwrite", "old.h5ad is also an input"),
        ("dacal old.h5ad -o a.h5ad", "old.h5ad is not a complete"),
        ("dacal calls.csv -o a.h5ad", "or a 10x folder"),
    ],
)
def test_a_failure_is_one_line_and_writes_nothing(run, tmp_path, line, message):
    (tmp_path / "calls.csv").write_text("2,2,3\n2,2,1\n")
    (tmp_path / "old.h5ad").write_text("precious")
    status, output, errors = run(line)
    assert (status, output, errors.count("\n")) == (1, "", 1)
    assert message in errors
    assert sorted(path.name for path in tmp_path.iterdir()) == ["calls.csv", "old.h5ad"]
    assert (tmp_path / "old.h5ad").read_text() == "precious"


def test_scgal_goes_from_a_callers_table_and_a_10x_folder_to_every_output(run, tmp_path, tumour, write_10x):
    dna, rna, places = tumour["dna"], tumour["rna"], ["chromosome", "start", "end"]
    calls = dna.to_df().T.set_axis(pd.MultiIndex.from_frame(dna.var[places])).rename_axis(columns="cell_id")
    calls.melt(value_name="state", ignore_index=False).to_csv("reads.csv.gz")
    write_10x(rna, tmp_path / "rna")
    rna.var[places].to_csv("genes.csv", index_label="gene")
    outputs = "-o out.h5mu --labels cells.csv --seg a.seg --bed a.bed --medicc2 a.tsv"
    status, output, errors = run(f"scgal reads.csv.gz --rna rna --genes genes.csv --genome hg19 {outputs}")
    assert (status, output[:26]) == (0, "Found 2 clones in 90 cells"), errors
    saved = md.read_h5mu("out.h5mu")
    assert cc.metrics.ari(dna.obs["clone"], saved["dna"].obs["scgal"]) > 0.9
    assert (saved["dna"].uns["genome"], saved["rna"].obsm["scgal_proba"].shape) == ("hg19", (80, 2))
    assert len(pd.read_csv("cells.csv")) == 170
    assert len(pd.read_csv("a.seg", sep="\t")) == len(pd.read_csv("a.bed", sep="\t", header=None))
    assert list(cc.io.read_medicc2("a.tsv").obs_names) == ["clone_0", "clone_1"]


def test_scgal_reads_a_layer_onto_new_bins_and_leaves_counts_out(run, tumour):
    dna = tumour["dna"]
    ad.AnnData(dna.X * 50.0, dna.obs, dna.var, layers={"state": dna.X}).write_h5ad("scgenome.h5ad")
    assert "`--layer state`" in run("scgal scgenome.h5ad -o out.h5ad")[2]
    assert run("scgal scgenome.h5ad -o out.h5ad --layer state --bin-size 10000000 --no-counts --key-added k")[0] == 0
    saved = ad.read_h5ad("out.h5ad")
    assert (saved.X, saved.var_names[0]) == (None, "1:1-10000000")
    assert cc.metrics.ari(saved.obs["clone"], saved.obs["k"]) > 0.9


def test_dacal_streams_a_file_and_agrees_with_the_function(run, atlas):
    ad.AnnData(obs=atlas.obs[[]], var=atlas.var, layers={"counts": atlas.X}).write_h5ad("atlas.h5ad")
    assert "Set `--batch-key` to one of" in run("dacal atlas.h5ad --layer counts -o out.zarr")[2]
    atlas.obs[["batch"]].iloc[::-1].to_csv("cells.csv", index_label="barcode")
    assert run("dacal atlas.h5ad --layer counts --metadata cells.csv --max-epochs 5 --seed 3 -o out.zarr")[0] == 0
    saved, direct = ad.read_zarr("out.zarr"), cc.tl.dacal(atlas, batch_key="batch", max_epochs=5, rng=3, copy=True)
    assert saved.obs["dacal"].tolist() == direct.obs["dacal"].tolist()
    np.testing.assert_array_equal(saved.layers["counts"].toarray(), atlas.X.toarray())


def test_dacal_takes_each_10x_folder_as_a_batch(run, tmp_path, atlas, write_10x):
    for name, batch in zip("ab", atlas.obs["batch"].unique(), strict=True):
        write_10x(atlas[atlas.obs["batch"] == batch], tmp_path / name / "outs/filtered_feature_bc_matrix")
    assert run("dacal a/outs b/outs --max-epochs 5 -o out.h5mu")[0] == 0
    obs = md.read_h5mu("out.h5mu")["rna"].obs
    assert list(obs["batch"].cat.categories) == ["a", "b"]
    assert cc.metrics.ari(atlas.obs["cell_type"][obs.index.str[:-2]].to_numpy(), obs["dacal"].to_numpy()) > 0.8


@pytest.mark.parametrize(
    ("paths", "names"),
    [
        ("a b/outs", "a b"),
        ("a/outs/filtered_feature_bc_matrix.h5 deep/down/b.h5ad", "a b"),
        ("a/counts.h5ad b/counts.h5ad", "a b"),
        ("x/a.h5ad x/b.h5ad y/a.h5ad", "x_a x_b y_a"),
        ("a.h5ad a.zarr", "a.h5ad a.zarr"),
        ("geo/GSM1_a_matrix.mtx.gz geo/GSM2_b.matrix.mtx", "GSM1_a GSM2_b"),
        ("a/Solo.out/Gene/filtered b/filtered", "a b"),
    ],
)
def test_batches_are_named_by_what_tells_their_paths_apart(paths, names):
    assert sample_names([Path(path) for path in paths.split()]) == names.split()


def test_scgal_says_why_it_assigned_no_rna_cells(run, tmp_path, tumour, write_10x):
    tumour["dna"].write_h5ad("dna.h5ad")
    write_10x(tumour["rna"], tmp_path / "rna")
    status, output, _ = run("scgal dna.h5ad --rna rna --n-clones 1 --max-epochs 2 -o out.h5mu")
    assert status == 0
    assert output.startswith("Found 1 clone in 90 cells. Assigned no RNA cells, since the genes have no positions")


def test_dacal_takes_batches_from_the_barcodes_of_a_10x_file(run, atlas):
    library = atlas.obs["batch"].cat.codes.to_numpy() + 1
    genes = {"id": atlas.var_names, "name": atlas.var_names, "feature_type": ["Gene Expression"] * atlas.n_vars}
    with h5py.File("aggr.h5", "w") as file:
        file["matrix/barcodes"] = np.array([f"cell{cell}-{number}" for cell, number in enumerate(library)], "S")
        file["matrix/shape"] = atlas.shape[::-1]
        for name in ("data", "indices", "indptr"):
            file[f"matrix/{name}"] = getattr(atlas.X, name).astype(np.int32)
        for name, values in (genes | {"genome": ["GRCh38"] * atlas.n_vars}).items():
            file[f"matrix/features/{name}"] = np.array(list(values), "S")
    assert run("dacal aggr.h5 --max-epochs 2 -o out.h5mu")[0] == 0
    assert run("dacal out.h5mu --max-epochs 2 --batch-key none --key-added alone -o again.zarr")[0] == 0
    obs = md.read_zarr("again.zarr")["rna"].obs
    assert obs["batch"].astype(int).tolist() == library.tolist()
    assert obs[["dacal", "alone"]].notna().all(axis=None)


def test_demo_repeats_but_spares_other_files(run, tmp_path, monkeypatch, tumour, atlas):
    monkeypatch.setattr(cc.datasets, "simulate_clones", lambda rng: tumour.copy())
    monkeypatch.setattr(cc.datasets, "simulate_batches", lambda rng: atlas.copy())
    first = run("demo")
    assert (first[0], first[1].count("ARI")) == (0, 3), first[2]
    assert first[1].endswith("demo/clones.html and demo/cell_types.html\n")
    assert "2 tumour clones" in Path("demo/clones.html").read_text(encoding="utf-8")
    assert run("demo")[:2] == first[:2]
    Path("demo/clones.html").write_text("<title>Mine</title>")
    assert "clones.html exists" in run("demo")[2]
    Path("demo/clones.html").unlink()
    ad.read_h5ad("demo/cell_types.h5ad")[:5].copy().write_h5ad("demo/cell_types.h5ad")
    status, _, errors = run("demo")
    assert (status, "exists" in errors, ad.read_h5ad("demo/cell_types.h5ad").n_obs) == (1, True, 5)
