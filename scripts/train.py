"""The same as `bikecast train`."""

import sys

from bikecast.cli.main import main

if __name__ == "__main__":
    main(["train", *sys.argv[1:]])
