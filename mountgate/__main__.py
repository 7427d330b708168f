import sys

from mountgate.cli import main

sys.exit(main())
