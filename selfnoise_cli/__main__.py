"""`python -m selfnoise_cli` is the `selfnoise` command."""

from selfnoise_cli.main import main

raise SystemExit(main())
