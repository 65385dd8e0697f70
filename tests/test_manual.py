import json
import re
from pathlib import Path

import matplotlib.pyplot as plt
import pytest

import cellclone as cc

ROOT = Path(__file__).parents[1]


def run_examples(page):
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / page).read_text(encoding="utf-8"), re.DOTALL)
    names = {}
    exec(compile("\n".join(blocks), page, "exec"), names)
    return names


@pytest.fixture
def shown(tmp_path, monkeypatch):
    figures = []
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(plt, "show", lambda: figures.append(plt.gcf()))
    with plt.rc_context():
        yield figures
    plt.close("all")


def test_the_readme_examples_do_what_they_say(shown, data_dir, monkeypatch):
    monkeypatch.setenv("CELLCLONE_CACHE", str(data_dir / "originals"))
    names = run_examples("README.md")

    dna, rna, adata = names["mdata"]["dna"], names["mdata"]["rna"], names["adata"]
    assert 1 < rna.obs["scgal"].nunique() <= dna.obs["scgal"].nunique()
    assert cc.metrics.ari(adata.obs["cell_type"], adata.obs["dacal"]) > 0.9
    assert adata.uns["dacal"]["composition"].min(axis=None) > 10
    assert len(shown) == 2


def test_the_examples_of_the_plots_page_save_their_figures(shown, tmp_path):
    run_examples("docs/plots.md")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["clones.pdf", "figure.png"]


def test_the_readme_links_to_files_that_exist():
    targets = re.findall(r'(?:\]\(|src=")([^)"#:]+)[)"#]', (ROOT / "README.md").read_text(encoding="utf-8"))
    assert targets
    assert [target for target in targets if not (ROOT / target).exists()] == []


def test_the_reference_lists_every_public_function():
    listed = re.findall(r"^   (\w+\.\w+)$", (ROOT / "docs" / "api.md").read_text(encoding="utf-8"), re.MULTILINE)
    parts = set(cc.__all__) - {"settings"}
    assert set(listed) == {f"{part}.{name}" for part in parts for name in getattr(cc, part).__all__}


def test_tutorials_are_stored_without_outputs():
    notebooks = {path.name: json.loads(path.read_bytes()) for path in ROOT.glob("tutorials/*.ipynb")}
    assert notebooks
    assert [name for name, book in notebooks.items() if any(cell.get("outputs") for cell in book["cells"])] == []
