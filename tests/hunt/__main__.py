import sys

from tests.hunt.search import main

sys.exit(main())
