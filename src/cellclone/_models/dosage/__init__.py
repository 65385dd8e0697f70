"""The model that ties expression to the copy numbers of clones. It needs NumPy, SciPy and scikit-learn alone.

Start at `model.py` (with DNA) or `inference.py` (RNA alone). Both run `ratios` and `scores`, then `calibration`,
`mixture` and `responses`, then `search`, and score all cells with `classifier`. DNA adds `novel`, `sisters`, `doubt`.
"""
