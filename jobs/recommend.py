"""The batch job for spark-submit. It takes the flags of `r4tings run`."""

import sys

from r4tings.cli import main

if __name__ == "__main__":
    sys.exit(main(["run", *sys.argv[1:]]))
