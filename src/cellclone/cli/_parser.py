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


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"cellclone: error: {message}. See `{self.prog} --help`.\n")


def _path(text: str) -> Path:
    return Path(text).expanduser()


def _add_shared_options(command: argparse.ArgumentParser, endings: str) -> None:
    add = command.add_argument_group("output").add_argument
    add("-o", "--output", type=_path, required=True, metavar="FILE", help=f"the data with the results: {endings}")
    add("--labels", type=_path, metavar="FILE", help="also write a table of cells, as .csv or .tsv")
    add("--no-counts", action="store_true", help="leave X, the layers and raw out of the output")
    add("--overwrite", "--force", action="store_true", help="replace output files that exist")
    add = command.add_argument_group("fitting").add_argument
    add("--layer", help="the layer to read in place of X")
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


def _add_scgal(command: argparse.ArgumentParser) -> None:
    add = command.add_argument
    add("input", type=_path, help="a caller's table, a Cell Ranger DNA folder, or an .h5ad, .h5mu or .zarr")
    add("--n-clones", type=int, metavar="N", help="the number of clones (default: found from the data)")
    add = command.add_argument_group("copy numbers").add_argument
    add("--format", choices=FORMATS, help="the caller's format (default: told from the columns)")
    add("--genome", help="the name of the genome build, such as hg38")
    add("--metrics", type=_path, metavar="FILE", help="per-cell metrics of DLP+ or Cell Ranger DNA")
    add("--scale", choices=SCALES, help="what a wide table holds")
    add("--ploidy", type=float, help="convert a wide table of ratios to copy numbers with this ploidy")
    add("--bin-size", type=int, metavar="BASES", help="put the calls on bins of this size first")
    add("--dna-mod", default="dna", metavar="NAME", help="the modality with the copy numbers (default: dna)")
    _add_table_options(command)
    add = command.add_argument_group("expression").add_argument
    add("--rna", type=_path, metavar="PATH", help="expression of the same tumour: an .h5ad, .zarr, 10x folder or .h5")
    add("--genes", type=_path, metavar="FILE", help="gene positions, as a GTF file or a table")
    add("--rna-mod", default="rna", metavar="NAME", help="the modality with the expression (default: rna)")
    add("--rna-layer", metavar="LAYER", help="the layer of expression to read in place of X")
    add("--no-assign", action="store_true", help="do not assign RNA cells to clones, even if genes have positions")
    _add_shared_options(command, ".h5ad, .h5mu (needed with RNA) or .zarr")
    add = command.add_argument_group("clone segments").add_argument
    add("--seg", type=_path, metavar="FILE", help="also write them as SEG, for IGV")
    add("--bed", type=_path, metavar="FILE", help="also write them as BED")
    add("--medicc2", type=_path, metavar="FILE", help="also write them as input for MEDICC2")


def _add_dacal(command: argparse.ArgumentParser) -> None:
    add = command.add_argument
    add(
        "input", type=_path, nargs="+", help="an .h5ad, .h5mu, .zarr, 10x folder or 10x .h5; several are one batch each"
    )
    add("--batch-key", action="append", metavar="COLUMN", help="a column of batches, or none (default: batch)")
    add("--metadata", type=_path, metavar="FILE", help="a table of cells, with a cell or barcode column, to add to obs")
    add("--mod", default="rna", metavar="NAME", help="the modality with the expression (default: rna)")
    add("--use-raw", action="store_true", help="read raw in place of X")
    add("--n-clusters", type=int, metavar="N", help="the number of clusters (default: found from the data)")
    add("--correction", type=float, metavar="STRENGTH", help="the strength of batch correction (default: 1)")
    _add_shared_options(command, ".h5ad, .h5mu or .zarr")


def _add_demo(command: argparse.ArgumentParser) -> None:
    add = command.add_argument
    add("-o", "--output", type=_path, default="demo", metavar="FOLDER", help="where to save results (default: demo)")
    add("--overwrite", "--force", action="store_true", help="replace files there that the demo did not write")


def _add_running_options(command: argparse.ArgumentParser) -> None:
    add = command.add_argument_group("running").add_argument
    add("--seed", "--rng", dest="rng", type=int, default=0, metavar="N", help="the random seed (default: 0)")
    add("--device", default="auto", help="cpu, cuda, cuda:1 and so on (default: auto)")
    add("-v", "--verbose", action="store_true", help="report each step, and show the traceback of an error")


# The work of the command NAME is the function `run` in the module `_NAME`.
_COMMANDS = {
    "scgal": (_add_scgal, "find clones in single-cell copy numbers"),
    "dacal": (_add_dacal, "remove batch effects and find cell types"),
    "demo": (_add_demo, "run both methods on simulated data and score them"),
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
    for name, (add_options, summary) in _COMMANDS.items():
        command = commands.add_parser(name, help=summary, description=summary)
        add_options(command)
        _add_running_options(command)
        command.set_defaults(flags=_flags(command))
    return parser


def given(options: argparse.Namespace, *names: str) -> dict[str, Any]:
    """Collect the named options that have a value, which leaves the others to the function's defaults."""
    values = {name: getattr(options, name) for name in names}
    return {name: value for name, value in values.items() if value is not None}
