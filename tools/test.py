"""``fpt test``, as a script."""

import sys

from fpt_launcher import main

if __name__ == "__main__":
    sys.exit(main(["test", *sys.argv[1:]]))
