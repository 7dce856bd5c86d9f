"""Holds `text`, which layers import by this path."""
