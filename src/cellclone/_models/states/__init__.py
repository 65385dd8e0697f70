"""The model that calls whole copy-number states from binned reads or ratios. It needs NumPy and SciPy alone."""
