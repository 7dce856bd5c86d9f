"""Opt in with your key: `python3 tests/live/grok_check.py` makes two paid calls to xAI.

Discovery does not pick this file up, so an exported key is never spent by accident.
"""

import os
import unittest
from unittest import mock

from live_support import Case

KEY = os.environ.get("XAI_API_KEY")


@unittest.skipUnless(KEY, "set XAI_API_KEY")
class Grok(Case):
    def test_one_command_is_approved_and_one_denied(self):
        self.patch(mock.patch("mirrorbot.model.client.MAX_RETRIES", 0))
        for verb, event in (("approve", "approved"), ("deny", "denied")):
            item = self.ok("propose", "--json", XAI_API_KEY=KEY, MIRROR_BASE_URL="").json["pending"]
            self.ok(verb, item["id"])
            self.assertEqual([line["id"] for line in self.events(event)], [item["id"]])


if __name__ == "__main__":
    unittest.main()
