"""`python -m frcnn`."""

from frcnn.cli import main

raise SystemExit(main())
