"""The command line. A command's module, with its slow imports, is loaded only when the command runs."""

import logging
import sys
import warnings
from collections.abc import Sequence
from importlib import import_module

from .._settings import logger, settings
from ._messages import one_line, warning_printer
from ._parser import build_parser


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command, and return 0 if it succeeds, 1 if it fails and 130 if it is interrupted."""
    options = build_parser().parse_args(arguments)
    logging.basicConfig(format="cellclone: %(message)s")
    logger.setLevel(logging.INFO if options.verbose else logging.WARNING)
    settings.progress = options.verbose or sys.stderr.isatty()
    try:
        with warnings.catch_warnings():
            warnings.showwarning = warning_printer(options.flags)
            import_module(f"._{options.command}", __name__).run(options)
    except KeyboardInterrupt:
        print("cellclone: interrupted", file=sys.stderr)
        return 130
    except Exception as error:
        if options.verbose:
            raise
        print(f"cellclone: error: {one_line(error, options.flags)}", file=sys.stderr)
        return 1
    return 0
