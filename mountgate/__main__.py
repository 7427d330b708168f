import sys

from mountgate.commands.main import main

sys.exit(main())
