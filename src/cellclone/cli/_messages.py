"""Put errors, warnings and summaries into the command line's words."""

import ast
import shlex
from collections.abc import Callable, Mapping

from .._settings import logger


def _words(value: object) -> list[str]:
    return [word for part in value for word in _words(part)] if isinstance(value, list | tuple) else [str(value)]


def _as_flag(code: str, flags: Mapping[str, str]) -> str:
    """Spell `layer="state"` as `--layer state`, if the command has that option."""
    if code.startswith("cc.io.read_") and "format" in flags:
        return f"--format {code.removeprefix('cc.io.read_')}"
    name, _, value = code.partition("=")
    if name not in flags:
        return code
    if value == "False":
        return flags[name].replace("--", "--no-", 1)
    if value in ("", "True"):
        return flags[name]
    try:
        parsed = ast.literal_eval(value)
    except (SyntaxError, ValueError):
        return f"{flags[name]} {value}"
    return shlex.join([flags[name], *_words(parsed)])


def _text(problem: BaseException | str) -> str:
    if isinstance(problem, KeyError) and problem.args:
        return str(problem.args[0])  # `str` of the error itself would add quotes.
    if isinstance(problem, OSError) and problem.filename:
        return f"{problem.filename}: {problem.strerror}."
    return str(problem) or type(problem).__name__


def one_line(problem: BaseException | str, flags: Mapping[str, str]) -> str:
    """Flatten a message, and spell the Python arguments that it has in backticks as the command's own `flags`."""
    pieces = _text(problem).split("`")
    pieces[1::2] = [_as_flag(code, flags) for code in pieces[1::2]]
    return " ".join("`".join(pieces).split())


def warning_printer(flags: Mapping[str, str]) -> Callable[..., None]:
    """Return a `warnings.showwarning` that gives each warning once, as one line."""
    shown = set()

    def show(message: Warning | str, *_: object) -> None:
        line = one_line(message, flags)
        if line not in shown:
            shown.add(line)
            logger.warning("warning: %s", line)

    return show


def found(count: int, noun: str, n_cells: int) -> str:
    """Say how many clones or clusters were found."""
    nouns = noun if count == 1 else f"{noun}s"
    return f"Found {count} {nouns} in {n_cells} cells."
