"""`python -m paddlecls`."""

import sys

from paddlecls.cli import main

sys.exit(main())
