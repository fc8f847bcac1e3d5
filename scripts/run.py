#!/usr/bin/env python3
"""Pretrain, finetune, evaluate and report: `jdet-ses run`, with the same arguments."""

import sys

from jdet_ses.cli import main

if __name__ == "__main__":
    main(["run", *sys.argv[1:]], prog_name="jdet-ses")
