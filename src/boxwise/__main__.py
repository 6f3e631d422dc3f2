"""`python -m boxwise` is the `boxwise` command."""

from boxwise.cli.app import main

main()
