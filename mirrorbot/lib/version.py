"""The version of Mirror Bot."""

__version__ = "0.17.0"
