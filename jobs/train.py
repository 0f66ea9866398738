"""A Ray job's entry point: `mist train` on the cluster that the job runs in.

python jobs/train.py CORPUS --out RUN [--config FILE.yaml] [key=value ...]
"""

import sys

from mist_dist.cli import main

if __name__ == "__main__":
    sys.exit(main(["train", *sys.argv[1:], "cluster.address=auto"]))
