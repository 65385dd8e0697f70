import ast
import importlib
import inspect
import subprocess
import sys
import zipfile
from importlib.util import resolve_name
from pathlib import Path

import numpy as np
import pytest
from hatchling.builders.wheel import WheelBuilder
from threadpoolctl import threadpool_info, threadpool_limits

import cellclone as cc

ROOT = Path(__file__).parents[1]
SOURCE = ROOT / "src" / "cellclone"
PUBLIC = ["datasets", "io", "metrics", "pl", "pp", "tl"]
OUTER = {f"cellclone.{part}" for part in [*PUBLIC, "cli"]}
CONTAINERS = {"anndata", "mudata", "scanpy"}
OUT_OF_BOUNDS = {
    "_data": OUTER | {"torch"},
    "_models": OUTER | CONTAINERS | {"cellclone._data"},
    "_genome": OUTER | CONTAINERS | {"torch", "cellclone._data", "cellclone._models"},
    "_arrays": OUTER | CONTAINERS | {"torch", "cellclone._data", "cellclone._models", "cellclone._genome"},
}


def imports(path):
    """Yield the dotted name of everything that a source file imports, in any of its scopes."""
    package = ".".join(path.relative_to(SOURCE.parent).parent.parts)
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            module = resolve_name("." * node.level + (node.module or ""), package)
            yield from (f"{module}.{alias.name}" for alias in node.names)


def loaded_after(code):
    script = f"import sys, cellclone as cc\n{code}\nprint(*sys.modules)"
    return set(
        subprocess.run([sys.executable, "-c", script], check=True, capture_output=True, text=True).stdout.split()
    )


def test_import_loads_no_heavy_library():
    assert not loaded_after("") & {"torch", "matplotlib", "scanpy", "sklearn"}


def test_only_a_call_loads_torch():
    assert "torch" not in loaded_after(
        f"for part in {PUBLIC}:\n  for name in getattr(cc, part).__all__: getattr(getattr(cc, part), name)"
    )


def test_the_package_lists_its_public_modules():
    folders = {path.parent.name for path in SOURCE.glob("[a-z]*/__init__.py")} - {"cli"}
    assert set(cc.__all__) - {"settings"} == folders == set(PUBLIC)


@pytest.mark.parametrize("part", PUBLIC)
def test_all_lists_documented_functions(part):
    module = importlib.import_module(f"cellclone.{part}")
    stub = ast.parse((SOURCE / part / "__init__.pyi").read_text(encoding="utf-8"))
    (declared,) = (ast.literal_eval(node.value) for node in stub.body if isinstance(node, ast.Assign))
    assert sorted(module.__all__) == sorted(declared) != []
    assert [name for name in declared if ">>>" not in inspect.getdoc(getattr(module, name))] == []


@pytest.mark.parametrize("part", OUT_OF_BOUNDS)
def test_imports_point_one_way(part):
    found = {name: path.name for path in (SOURCE / part).rglob("*.py") for name in imports(path)}
    banned = tuple(f"{name}." for name in OUT_OF_BOUNDS[part])
    assert "numpy" in found
    assert {name: file for name, file in found.items() if f"{name}.".startswith(banned)} == {}


def test_the_wheel_holds_the_data_files_and_the_stubs_that_lazy_imports_read(tmp_path):
    (wheel,) = WheelBuilder(str(ROOT)).build(directory=str(tmp_path), versions=["standard"])
    with zipfile.ZipFile(wheel) as archive:
        held = {name for name in archive.namelist() if ".dist-info/" not in name}
    files = (path for path in SOURCE.rglob("*") if path.is_file() and "__pycache__" not in path.parts)
    assert held == {path.relative_to(SOURCE.parent).as_posix() for path in files}
    assert {"cellclone/py.typed", *(f"cellclone/{part}/__init__.pyi" for part in PUBLIC)} <= held


def test_results_work_with_muon():
    import matplotlib.pyplot as plt
    import muon

    tumour = cc.datasets.simulate_clones(n_cells=90, n_clones=2, n_rna_cells=60, n_genes=400, bin_size=5_000_000)
    mdata = muon.MuData({name: adata.copy() for name, adata in tumour.mod.items()})
    cc.tl.scgal(mdata)
    cc.tl.assign_clones(mdata)

    assert cc.metrics.ari(mdata["dna"].obs["clone"], mdata["dna"].obs["scgal"]) > 0.9
    for basis, expected in (
        ("dna:X_scgal", mdata["dna"].obsm["X_scgal"]),
        ("X_scgal_joint", mdata.obsm["X_scgal_joint"]),
    ):
        ax = muon.pl.embedding(mdata, basis=basis, color="dna:scgal", show=False)
        drawn = ax.collections[0].get_offsets().data
        plt.close(ax.figure)
        np.testing.assert_allclose(np.sort(drawn[:, 0]), np.sort(expected[:, 0]))


def test_a_fit_gives_the_callers_thread_count_back():
    cells = cc.datasets.simulate_batches(n_cells=100, n_types=2, n_genes=100)
    cc.tl.dacal(cells)
    with threadpool_limits(2, "blas"):
        before = threadpool_info()
        cc.tl.dacal(cells)
        assert threadpool_info() == before
