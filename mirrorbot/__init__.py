"""The parts under the gate, one job a module."""

from typing import Any

__version__ = "0.9.1"

Json = dict[str, Any]
