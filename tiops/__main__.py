"""`python -m tiops`."""

import sys

from tiops._cli import main

if __name__ == "__main__":
    sys.exit(main(isolated=True))
