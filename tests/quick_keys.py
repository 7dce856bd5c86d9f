"""mirror.py without the pause that `drive` demands between keys, for tests that are about something else."""

import sys
from pathlib import Path

sys.path[0] = str(Path(__file__).resolve().parent.parent)

import mirror  # noqa: E402
from mirrorbot.ui import keyboard  # noqa: E402

keyboard.QUIET_SECONDS = 0
sys.exit(mirror.main())
