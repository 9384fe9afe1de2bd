import sys

from wherry.cli import main

sys.exit(main())
