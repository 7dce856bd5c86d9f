"""The version of Mirror Bot."""

__version__ = "0.18.1"
