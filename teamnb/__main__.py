"""`python -m teamnb`."""

from teamnb.cli import main

main()
