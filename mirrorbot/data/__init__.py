"""Holds `text`. It is a package of its own because layers import it by this path."""
