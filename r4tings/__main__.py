"""`python -m r4tings`."""

import sys

from r4tings.cli import main

if __name__ == "__main__":
    sys.exit(main())
