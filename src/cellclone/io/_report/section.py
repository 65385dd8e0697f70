"""One result's part of the page: its finding, figures, tables and downloads."""

import warnings
from base64 import b64encode
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from io import BytesIO
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from zipfile import ZIP_DEFLATED, ZipFile

import matplotlib.pyplot as plt
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.text import Text

from .._exports import write_table
from .results import Result

_DPI = 200
# At this many CSS pixels, a figure's text is about as large as a caption's.
_PIXELS_PER_INCH = 112
_MOST_ROWS = 60
_LARGEST_PLAIN_FILE = 1_000_000


@dataclass(frozen=True)
class Picture:
    """A PNG in base64, and its width in CSS pixels."""

    title: str
    caption: str
    content: str
    width: int


@dataclass(frozen=True)
class Listing:
    """The first `rows` of a table of `n_rows`, and the colour of each name in its first column."""

    title: str
    caption: str
    columns: list[str]
    rows: list[list[str]]
    n_rows: int
    colors: Mapping[str, str]


@dataclass(frozen=True)
class Download:
    """A file in base64."""

    name: str
    about: str
    content: str


@dataclass
class Section:
    """What the page says of a result.

    `noun` is "clone" or "type". `gaps` maps each reason to the parts that were left out for it, and `steps` names the
    further steps that the methods must describe.
    """

    result: Result
    title: str
    noun: str
    finding: str = ""
    blocks: list[Picture | Listing] = field(default_factory=list)
    downloads: list[Download] = field(default_factory=list)
    gaps: dict[str, list[str]] = field(default_factory=dict)
    steps: set[str] = field(default_factory=set)

    @contextmanager
    def optional(self, part: str) -> Iterator[None]:
        """Leave out a part that these data do not allow, and say why. The others are still worth having."""
        try:
            yield
        except (KeyError, ValueError) as error:
            reason = " ".join(map(str, error.args))
            if reason not in self.gaps:
                warnings.warn(f"The report leaves out {part}: {reason}", stacklevel=3)
            self.gaps.setdefault(reason, []).append(part)

    def _name_plainly(self, figure: Figure) -> None:
        """Write "Clone" where a plot names the column, since "scgal" means nothing to the reader."""
        for text in figure.findobj(Text):
            if text.get_text().removesuffix(" (cells)") == self.result.key:
                text.set_text(text.get_text().replace(self.result.key, self.noun.capitalize(), 1))

    def add_figure(self, title: str, caption: str, plot: Callable[..., Any], *arguments: Any, **options: Any) -> None:
        """Draw one of the `pl` functions on the result's data."""
        image, open_before = BytesIO(), set(plt.get_fignums())
        with self.optional(f"the figure “{title}”"), plt.ioff():
            try:
                plot(self.result.data, *arguments, show=False, **options)
                self._name_plainly(plt.gcf())
                plt.gcf().savefig(image, format="png", dpi=_DPI)
                width = round(_PIXELS_PER_INCH * plt.gcf().get_figwidth())
            finally:
                for number in set(plt.get_fignums()) - open_before:
                    plt.close(number)
            self.blocks.append(Picture(title, caption, b64encode(image.getvalue()).decode(), width))

    def add_table(self, title: str, caption: str, table: pd.DataFrame, colors: Mapping[str, str] | None = None) -> None:
        """Show a table of texts, whose index is its first column. Columns that are blank throughout are left out."""
        shown = table.head(_MOST_ROWS).astype(object).map(lambda value: "" if pd.isna(value) else str(value))
        shown = shown.loc[:, (shown != "").any()]
        rows = [[str(value) for value in row] for row in shown.itertuples()]
        columns = [str(name) for name in (shown.index.name, *shown.columns)]
        self.blocks.append(Listing(title, caption, columns, rows, len(table), colors or {}))

    def add_file(self, name: str, about: str, write: Callable[[Path], object]) -> None:
        """Offer the file that `write` makes, zipped if it is large."""
        with self.optional(f"the file {name}"), TemporaryDirectory() as folder:
            path = Path(folder, name)
            write(path)
            if path.stat().st_size > _LARGEST_PLAIN_FILE:
                with ZipFile(path.with_suffix(".zip"), "w", ZIP_DEFLATED) as archive:
                    archive.write(path, name)
                path = path.with_suffix(".zip")
            self.downloads.append(Download(path.name, about, b64encode(path.read_bytes()).decode()))

    def add_csv(self, name: str, about: str, table: pd.DataFrame) -> None:
        """Offer a table that is safe to open in a spreadsheet."""
        self.add_file(name, about, partial(write_table, table))
