"""The example data and the presets. In a checkout they are links to `dataset/` and `conf/`."""

from importlib import resources
from pathlib import Path

FOLDER = Path(__file__).parent.resolve()

EXAMPLE_RATINGS = str((FOLDER / "dataset" / "r4tings" / "ratings.parquet").resolve())
"""The 30 ratings of the r4tings workbook (r4tings.com): 5 users and 10 items."""

TEXTBOOK_RATINGS = str((FOLDER / "dataset" / "textbook" / "ratings.csv").resolve())
"""The 5 x 6 example of Aggarwal, Recommender Systems: The Textbook, chapter 2."""

PRESETS = {file.name.removesuffix(".toml"): file for file in resources.files(__name__).joinpath("conf").iterdir()}
