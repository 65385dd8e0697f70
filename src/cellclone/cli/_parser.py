"""The options of every command. Nothing slow is imported here, so that `--help` is instant."""

import argparse
from importlib.metadata import version
from pathlib import Path
from typing import Any, NoReturn

FORMATS = ("table", "hmmcopy", "ginkgo", "cellranger_dna", "chisel", "medicc2", "infercnv", "seacon", "aneufinder")
SCALES = ("copy_number", "reads", "ratio", "log2_ratio", "ln_ratio")
_TABLE_OPTIONS = ("sep", "decimal", "skiprows", "header", "cells", "annotations", "column", "zero_based")
READER_OPTIONS = (*_TABLE_OPTIONS, "metrics", "scale", "ploidy", "bin_size")
FIT_OPTIONS = ("preset", "max_epochs", "learning_rate", "batch_size", "key_added", "device", "rng")
_DNA_INPUT = "a caller's table, a Cell Ranger DNA folder, or an .h5ad, .h5mu or .zarr"
_RNA_INPUT = "an .h5ad, .h5mu, .zarr, 10x folder or 10x .h5"


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"cellclone: error: {message}. See `{self.prog} --help`.\n")


def _path(text: str) -> Path:
    return Path(text).expanduser()


def _add_inputs(command: argparse.ArgumentParser, kinds: str) -> None:
    add = command.add_argument
    add("input", type=_path, nargs="*", help=f"one or more samples, each {kinds}")
    add("--samples", type=_path, metavar="FILE", help="a sheet with a row for each sample: its name, path and so on")
    add("--layer", help="the layer to read in place of X")


def _add_expression_options(command: argparse.ArgumentParser) -> None:
    add = command.add_argument
    add("--use-raw", action="store_true", help="read raw in place of X")
    add("--metadata", type=_path, metavar="FILE", help="a table of cells, with a cell or barcode column, to add to obs")


def _add_outputs(command: argparse.ArgumentParser, endings: str = ".h5ad, .h5mu or .zarr") -> None:
    add = command.add_argument_group("output").add_argument
    add("-o", "--output", type=_path, required=True, metavar="FILE", help=f"the data with the results: {endings}")
    add("--report", type=_path, metavar="FILE", help="also write a report for collaborators, as one .html file")
    add("--labels", type=_path, metavar="FILE", help="also write a table of cells, as .csv or .tsv")
    add("--no-counts", action="store_true", help="leave X, the layers and raw out of the output")
    add("--overwrite", "--force", action="store_true", help="replace output files that exist")


def _add_clone_outputs(command: argparse.ArgumentParser, absolute: bool) -> None:
    add = command.add_argument_group("more about the clones").add_argument
    add("--tree", type=_path, metavar="FILE", help="write their tree, in Newick format")
    add("--events", type=_path, metavar="FILE", help="write the events on its branches, as .csv or .tsv")
    add("--fractions", type=_path, metavar="FILE", help="write their fractions in each sample, as .csv or .tsv")
    add("--seg", type=_path, metavar="FILE", help="write their segments as SEG, for IGV")
    add("--bed", type=_path, metavar="FILE", help="write their segments as BED")
    if absolute:
        add("--medicc2", type=_path, metavar="FILE", help="write their segments as input for MEDICC2")
    add("--time-key", metavar="COLUMN", help="a column of time points, along which the report draws them")


def _add_fit_options(command: argparse.ArgumentParser) -> None:
    add = command.add_argument_group("fitting").add_argument
    add("--preset", choices=("default", "paper"), help="cellclone's method, or the published one")
    add("--max-epochs", type=int, metavar="N", help="the most epochs to train for")
    add("--learning-rate", type=float, metavar="RATE", help="the optimiser's step size")
    add("--batch-size", type=int, metavar="N", help="the cells in each training step")
    add("--key-added", metavar="NAME", help="the name of the results (default: that of the command)")


def _separator(text: str) -> str:
    # A tab is hard to type in a shell.
    return "\t" if text in ("tab", r"\t") else text


def _add_table_options(command: argparse.ArgumentParser) -> None:
    add = command.add_argument_group("tables, where the file does not show it").add_argument
    add("--sep", type=_separator, metavar="CHAR", help="the separator of the fields, or tab")
    add("--decimal", metavar="CHAR", help="the decimal mark")
    add("--skiprows", type=int, metavar="N", help="the lines to skip above the header")
    add("--header", action=argparse.BooleanOptionalAction, help="whether the first line names the columns")
    add("--cells", choices=("rows", "columns"), help="where the cells are in a wide table")
    add("--annotations", nargs="*", metavar="NAME", help="the columns of a wide table that hold no copy numbers")
    add("--column", metavar="NAME", help="the column of a long table that holds the copy numbers")
    add("--zero-based", action=argparse.BooleanOptionalAction, help="whether starts count from 0")


def _add_copy_number_options(command: argparse.ArgumentParser) -> None:
    add = command.add_argument_group("copy numbers").add_argument
    add("--format", choices=FORMATS, help="the caller's format (default: told from the columns)")
    add("--genome", help="the name of the genome build, such as hg38")
    add("--metrics", type=_path, metavar="FILE", help="per-cell metrics of DLP+ or Cell Ranger DNA")
    add("--scale", choices=SCALES, help="what a wide table holds")
    add("--ploidy", type=float, help="convert a wide table of ratios to copy numbers with this ploidy")
    add("--bin-size", type=int, metavar="BASES", help="put the calls on bins of this size first")
    _add_table_options(command)


def _add_scgal(command: argparse.ArgumentParser) -> None:
    _add_inputs(command, _DNA_INPUT)
    add = command.add_argument
    add("--sample-key", metavar="COLUMN", help="the column of samples (default: sample, or another usual name)")
    add("--n-clones", type=int, metavar="N", help="the number of clones (default: found from the data)")
    add("--min-cells", type=int, metavar="N", help="the fewest cells of a clone")
    add("--min-divergence", type=float, metavar="SHARE", help="the least share of the genome that sets a clone apart")
    add("--dna-mod", default="dna", metavar="NAME", help="the modality with the copy numbers (default: dna)")
    _add_copy_number_options(command)
    add = command.add_argument_group("expression").add_argument
    add("--rna", type=_path, metavar="PATH", help="expression of the same tumour: an .h5ad, .zarr, 10x folder or .h5")
    add("--genes", type=_path, metavar="FILE", help="gene positions, as a GTF file or a table")
    add("--rna-mod", default="rna", metavar="NAME", help="the modality with the expression (default: rna)")
    add("--rna-layer", metavar="LAYER", help="the layer of expression to read in place of X")
    add("--no-assign", action="store_true", help="do not assign RNA cells to clones, even if genes have positions")
    _add_outputs(command, ".h5ad, .h5mu (needed with RNA) or .zarr")
    _add_clone_outputs(command, absolute=True)
    _add_fit_options(command)


def _add_infer(command: argparse.ArgumentParser) -> None:
    _add_inputs(command, _RNA_INPUT)
    _add_expression_options(command)
    add = command.add_argument
    add("--genome", help="hg19, hg38, mm10 or mm39, whose gene positions are downloaded; or that of --genes")
    add("--genes", type=_path, metavar="FILE", help="gene positions, as a GTF file or a table")
    add(
        "--normal",
        nargs="+",
        metavar=("COLUMN", "LABEL"),
        help="cells known to be normal (default: found from the data)",
    )
    add("--sample-key", metavar="COLUMN", help="a column of patients that share no clone, or none (default: sample)")
    add("--mod", default="rna", metavar="NAME", help="the modality with the expression (default: rna)")
    add("--key-added", default="rna_clone", metavar="NAME", help="the name of the results (default: rna_clone)")
    _add_outputs(command)
    _add_clone_outputs(command, absolute=False)


def _add_dacal(command: argparse.ArgumentParser) -> None:
    _add_inputs(command, _RNA_INPUT)
    _add_expression_options(command)
    add = command.add_argument
    add("--batch-key", action="append", metavar="COLUMN", help="a column of batches, or none (default: batch)")
    add("--assay", nargs="+", choices=("rna", "atac", "protein"), help="what to fit (default: all that a 10x has)")
    add("--covariates", nargs="+", metavar="COLUMN", help="columns of numbers whose effects to remove too")
    add("--mod", default="rna", metavar="NAME", help="the modality with the expression (default: rna)")
    add("--n-clusters", type=int, metavar="N", help="the number of clusters (default: found from the data)")
    add("--correction", type=float, metavar="STRENGTH", help="the strength of batch correction (default: 1)")
    _add_outputs(command)
    _add_fit_options(command)


def _add_map(command: argparse.ArgumentParser) -> None:
    _add_inputs(command, "as dacal or scgal takes it")
    add = command.add_argument
    add("--reference", type=_path, required=True, metavar="FILE", help="saved data with a fit of dacal or scgal")
    add("--key", metavar="NAME", help="the fit to map onto, if the reference has several")
    add("--unlabelled", nargs="+", metavar="LABEL", help="values of --labels-key, such as Unknown, not to transfer")
    add("--labels-key", metavar="COLUMN", help="a column of the reference to transfer, such as its cell types")
    add("--batch-key", action="append", metavar="COLUMN", help="a column of batches, or none (default: batch, if any)")
    add("--mod", metavar="NAME", help="the modality of a MuData (default: rna or dna, as the fit requires)")
    _add_expression_options(command)
    _add_copy_number_options(command)
    _add_outputs(command)


def _add_demo(command: argparse.ArgumentParser) -> None:
    add = command.add_argument
    add("-o", "--output", type=_path, default="demo", metavar="FOLDER", help="where to save results (default: demo)")
    add("--overwrite", "--force", action="store_true", help="replace files there that the demo did not write")


def _add_running_options(command: argparse.ArgumentParser, has_network: bool) -> None:
    add = command.add_argument_group("running").add_argument
    add("--seed", "--rng", dest="rng", type=int, default=0, metavar="N", help="the random seed (default: 0)")
    if has_network:
        add("--device", default="auto", help="cpu, cuda, cuda:1 and so on (default: auto)")
    add("-v", "--verbose", action="store_true", help="report each step, and show the traceback of an error")


# The work of the command NAME is the function `run` in the module `_NAME`.
COMMANDS = {
    "scgal": (_add_scgal, "find clones in single-cell copy numbers"),
    "infer": (_add_infer, "find malignant cells and their clones in RNA alone"),
    "dacal": (_add_dacal, "remove batch effects and find cell types"),
    "map": (_add_map, "label new cells with the types or clones of a saved reference"),
    "demo": (_add_demo, "run both methods on simulated data, score them and write reports"),
}


def _flags(command: argparse.ArgumentParser) -> dict[str, str]:
    """Map each option's Python name, such as "n_clones", to its flag."""
    flags = {}
    for action in command._actions:
        if long_flags := [flag for flag in action.option_strings if flag.startswith("--")]:
            flags[action.dest] = long_flags[0]
    return flags


def build_parser() -> argparse.ArgumentParser:
    """Return the parser. Its result also has `flags`, the flags of the chosen command by their Python names."""
    parser = _Parser(prog="cellclone", description="Find tumour clones, and cell types across batches.")
    parser.add_argument("--version", action="version", version=f"cellclone {version('cellclone')}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, (add_options, summary) in COMMANDS.items():
        command = commands.add_parser(name, help=summary, description=summary)
        add_options(command)
        _add_running_options(command, has_network=name != "infer")
        command.set_defaults(flags=_flags(command))
    return parser


def given(options: argparse.Namespace, *names: str) -> dict[str, Any]:
    """Collect the named options that have a value, which leaves the others to the function's defaults."""
    values = {name: getattr(options, name) for name in names}
    return {name: value for name, value in values.items() if value is not None}
