"""Runs the command line as `python -m liftbench`."""

from liftbench.cli import main

main()
