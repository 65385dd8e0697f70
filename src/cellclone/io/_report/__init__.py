"""Write the results in an object as one web page."""

from collections.abc import Sequence
from importlib.metadata import version

from anndata import AnnData
from jinja2 import Environment, PackageLoader, StrictUndefined
from mudata import MuData

from .._atomic import check_destination, check_page_name, replacing
from .._chosen_genes import Genes
from .._tables import StrPath
from . import assignment, cell_types, clones, mapping, words
from .results import Choices, find_results

# In the order of the page.
_SECTIONS = {
    "scgal": clones.describe,
    "assign_clones": assignment.describe,
    "infer_clones": clones.describe,
    "dacal": cell_types.describe,
    "map_query": mapping.describe,
}


def write_report(
    data: AnnData | MuData,
    path: StrPath,
    *,
    keys: str | Sequence[str] | None = None,
    sample_key: str | None = None,
    time_key: str | None = None,
    genes: Genes = None,
    gene_symbols: str | None = None,
    title: str | None = None,
    overwrite: bool = False,
) -> None:
    """Write the results as one HTML file for people who do not use Python. It needs no network and runs no script.

    The page starts with the findings. Each result then has its figures, its outliers by sample and reason, and tables
    to download, and the methods say what ran and what to cite. A part that the data do not allow, such as a heatmap
    without the copy numbers, is left out with a warning and a note on the page. `data` is not changed.

    Parameters
    ----------
    data
        Cells with results of `tl.scgal`, `tl.assign_clones`, `tl.infer_clones`, `tl.dacal` or `tl.map_query`.
    path
        The file to write, whose name ends in `.html`.
    keys
        The `key_added` of the results to report. The default is all of them.
    sample_key
        The column of `obs` with the samples. The default is the fit's samples or batches, or else the first column
        with a usual name, such as "sample", "sample_id" or "batch".
    time_key
        A column of `obs` with time points or passages, along which clones are drawn as a fish plot.
    genes
        The genes to name in clones and their events, as in :func:`~cellclone.tl.clone_genes`.
    gene_symbols
        The column of `var` with the names to show for marker genes.
    title
        The page's heading.
    overwrite
        Whether an existing file may be replaced.

    Examples
    --------
    >>> from pathlib import Path
    >>> import cellclone as cc
    >>> dna = cc.datasets.simulate_clones(n_cells=60, n_clones=2, n_rna_cells=0, bin_size=5_000_000)["dna"]
    >>> cc.tl.scgal(dna)
    >>> cc.io.write_report(dna, "clones.html", title="Patient 7")
    >>> "2 tumour clones" in Path("clones.html").read_text(encoding="utf-8")
    True
    """
    check_page_name(path)
    check_destination(path, overwrite)
    results = find_results(data, keys, list(_SECTIONS), Choices(sample_key, time_key, genes, gene_symbols))
    sections = [_SECTIONS[result.method](result) for result in results]

    pages = Environment(loader=PackageLoader(__name__), autoescape=True, undefined=StrictUndefined, trim_blocks=True)
    pages.filters.update(listed=words.listed, percent=words.percent)
    page = pages.get_template("page.html").render(title=title, sections=sections, version=version("cellclone"))
    with replacing(path, overwrite) as draft:
        draft.write_text(page, encoding="utf-8")
