import gzip

import pandas as pd
import pytest
from scipy import io as scipy_io

import cellclone as cc
from cellclone.cli import main


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """Run a command in an empty folder, and return its status, output and errors."""
    monkeypatch.chdir(tmp_path)

    def command(line):
        status = main(line.split())
        return status, *capsys.readouterr()

    return command


@pytest.fixture(scope="module")
def tumour():
    return cc.datasets.simulate_clones(n_cells=90, n_clones=2, n_rna_cells=80, n_genes=600, bin_size=5_000_000)


@pytest.fixture(scope="module")
def atlas():
    return cc.datasets.simulate_batches(n_cells=300, n_types=3, n_batches=2, n_genes=300, n_specific_types=0)


@pytest.fixture
def write_10x():
    def write(adata, folder, prefix="", genes="features", ending=".gz"):
        folder.mkdir(parents=True, exist_ok=True)
        with (gzip.open if ending else open)(folder / f"{prefix}matrix.mtx{ending}", "wb") as file:
            scipy_io.mmwrite(file, adata.X.T.astype(int))
        plain = {"sep": "\t", "header": False, "index": False}
        table = pd.DataFrame({"id": "id" + adata.var_names, "name": adata.var_names})
        if genes == "features":
            table["type"] = list(adata.var.get("feature_types", ["Gene Expression"] * adata.n_vars))
        table.to_csv(folder / f"{prefix}{genes}.tsv{ending}", **plain)
        adata.obs_names.to_frame().to_csv(folder / f"{prefix}barcodes.tsv{ending}", **plain)

    return write


@pytest.fixture
def no_fit(monkeypatch):
    """Fail the test if a fit starts."""

    def fit(*_, **__):
        pytest.fail("The fit started.")

    monkeypatch.setattr(cc.tl, "dacal", fit)
    monkeypatch.setattr(cc.tl, "scgal", fit)
    monkeypatch.setattr(cc.tl, "map_query", fit)


@pytest.fixture
def fits(monkeypatch):
    """Replace DACAL by one label for all cells, where only the files matter, and list the options of its calls."""
    calls = []

    def fit(data, *, mod, key_added="dacal", **options):
        getattr(data, "mod", {mod: data})[mod].obs[key_added] = "0"
        calls.append(options)

    monkeypatch.setattr(cc.tl, "dacal", fit)
    return calls
