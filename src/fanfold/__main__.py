"""`python -m fanfold`."""

import sys

from fanfold.cli import main

if __name__ == "__main__":
    sys.exit(main())
