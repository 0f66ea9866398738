"""`python -m mist_dist` is the `mist` command."""

import sys

from mist_dist.cli import main

if __name__ == "__main__":
    sys.exit(main())
