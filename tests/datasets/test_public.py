import shutil

import anndata as ad
import mudata as md
import numpy as np
import pandas as pd
import pooch
import pytest
import requests

import cellclone as cc
from cellclone._genome.builds import fitting_builds
from cellclone.datasets._cache import fetch


@pytest.fixture(autouse=True)
def offline(monkeypatch, tmp_path):
    """Use an empty cache, and fail every download."""

    def refuse(*args, **kwargs):
        raise requests.ConnectionError("no network")

    monkeypatch.setattr(pooch.HTTPDownloader, "__call__", refuse)
    monkeypatch.setenv("CELLCLONE_CACHE", str(tmp_path / "cache"))


@pytest.fixture
def cache(data_dir, tmp_path):
    return shutil.copytree(data_dir / "originals", tmp_path / "cache", copy_function=shutil.copyfile)


@pytest.mark.usefixtures("cache")
@pytest.mark.parametrize(("library", "name"), [("x3f", "sa501x3f_dna"), ("dlp", "sa501_dlp_dna")])
def test_sa501_dna_equals_an_independent_conversion(library, name, real, tmp_path):
    cc.datasets.sa501(dna=library).write(tmp_path / "saved.h5mu")

    dna, expected = md.read_h5mu(tmp_path / "saved.h5mu")["dna"], real(f"cn/{name}")
    np.testing.assert_array_equal(dna.X, expected.X)
    assert dna.uns["genome"] == "hg19"
    assert dna.obs_names.tolist() == expected.obs_names.tolist()
    for column in ("chromosome", "start"):
        assert dna.var[column].tolist() == expected.var[column].tolist()
    if library == "dlp":
        assert dna.obs.to_numpy().tolist() == expected.obs[["clone", "sample_id"]].to_numpy().tolist()


@pytest.mark.usefixtures("cache")
def test_sa501_rna_equals_an_independent_conversion(real):
    rna, expected = cc.datasets.sa501()["rna"], real("cn/sa501x2b_rna")

    placed = rna.var["chromosome"].notna().to_numpy()
    assert rna.X[:, placed].sum() > 0.98 * rna.X.sum()
    genes = expected.var_names.intersection(rna.var_names[placed]).drop("SRSF10", errors="ignore")
    assert (rna[expected.obs_names, genes].X != expected[:, genes].X).sum() == 0
    assert (rna.var.loc[genes, "start"] == expected.var.loc[genes, "start"]).mean() > 0.999


@pytest.mark.usefixtures("cache")
def test_cellbench_has_the_published_singlets(real, tmp_path):
    cc.datasets.cellbench().write_h5ad(tmp_path / "saved.h5ad")

    adata, expected = ad.read_h5ad(tmp_path / "saved.h5ad"), real("rna/cellbench_3tech").obs
    table = pd.crosstab(expected["batch"], expected["cell_type"]).loc[["celseq2_3cl", "dropseq_3cl"]]
    found = pd.crosstab(adata.obs["batch"], adata.obs["cell_type"])
    np.testing.assert_array_equal(found, table[found.columns.tolist()])
    assert adata.n_vars > 10_000
    # Counts and labels are in step: each cell is most like the other protocol's cells of its own line.
    values = np.log1p(1e4 * adata.X.toarray() / np.asarray(adata.X.sum(axis=1)))
    first, lines = (adata.obs["batch"] == "celseq2").to_numpy(), adata.obs["cell_type"].cat.codes.to_numpy()
    means = np.stack([values[first & (lines == line)].mean(axis=0) for line in range(3)])
    nearest = ((values[~first] - values[~first].mean(axis=0)) @ (means - means.mean(axis=0)).T).argmax(axis=1)
    assert (nearest == lines[~first]).mean() > 0.97


def test_offline_error_names_the_file_its_source_and_its_place(tmp_path):
    with pytest.raises(OSError, match=r"SA501X3F\.mat.*https://.*CELLCLONE_CACHE") as error:
        cc.datasets.sa501()
    assert str(tmp_path / "cache") in str(error.value)


def test_a_damaged_file_is_not_read(cache):
    (cache / "SA501X3F.mat").write_bytes(b"cut short")
    with pytest.raises(OSError, match="no intact copy of SA501X3F"):
        cc.datasets.sa501()


def test_a_download_is_checked_and_kept(data_dir, monkeypatch):
    urls = []

    def download(self, url, output_file, *args, **kwargs):
        urls.append(url)
        shutil.copyfile(data_dir / "originals" / "SA501X3F.mat", output_file)

    monkeypatch.setattr(pooch.HTTPDownloader, "__call__", download)
    assert fetch("SA501X3F.mat") == fetch("SA501X3F.mat")
    assert len(urls) == 1
    with pytest.raises(ValueError, match="does not match"):
        fetch("clonealign_data.rda")


def test_unknown_library():
    with pytest.raises(ValueError, match="`dna` must be one of"):
        cc.datasets.sa501(dna="x4")


@pytest.mark.usefixtures("cache")
def test_gene_positions_equal_an_independent_conversion(real):
    rna = real("cn/atc2_rna")
    expected = rna.var.pop("start")
    cc.pp.annotate_genes(rna, cc.datasets.genes("GRCh38"))
    assert rna.uns["genome"] == "hg38"
    assert (rna.var["start"] == expected).sum() > 0.99 * expected.count()


@pytest.mark.usefixtures("cache")
@pytest.mark.parametrize(
    ("genome", "place"), [("mm10", ["3", 108_107_280, 108_146_146]), ("mm39", ["3", 108_014_596, 108_053_462])]
)
def test_the_mouse_s_positions_are_on_the_build_that_was_asked_for(genome, place):
    genes = cc.datasets.genes(genome)
    assert fitting_builds(genes) == [genome]
    assert genes.query("symbol == 'Gnai3'")[["chromosome", "start", "end"]].to_numpy().tolist() == [place]
    assert len(genes) > 56_000


def test_an_unknown_genome_is_refused_before_any_download():
    with pytest.raises(ValueError, match=r"hg19.*GTF"):
        cc.datasets.genes("danRer11")
