"""`python -m textloc`."""

from textloc.cli import main

main()
