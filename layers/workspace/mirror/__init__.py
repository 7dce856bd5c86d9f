"""The mirror: a private copy of the workspace, in which programs run at the workspace's own path.

    mirror = Mirror(settings)
    mirror.copy.update(...)                 # bring in what has changed in the workspace
    with mirror.launching(...) as prepared: # run a program there, or have the supervisor keep it
        ...
    mirror.copy.changes()                   # what the programs have changed, for a review

Nothing in this package writes to the workspace.
"""

from .copy import Changes, Copy
from .running import Mirror, Request
from .sandbox import Sandbox

__all__ = ["Changes", "Copy", "Mirror", "Request", "Sandbox"]
