"""Find the column that holds the cells' samples."""

import pandas as pd

SAMPLE_COLUMNS = ("sample", "sample_id", "sample_name", "orig.ident", "batch", "library_id", "patient", "donor")


def sample_column(obs: pd.DataFrame, *preferred: str | None) -> str | None:
    """Return the first of the `preferred` columns that exists, or else the first with a usual name, in any case."""
    by_lower_name = {str(column).lower(): column for column in obs}
    return next((column for column in (*preferred, *map(by_lower_name.get, SAMPLE_COLUMNS)) if column in obs), None)
