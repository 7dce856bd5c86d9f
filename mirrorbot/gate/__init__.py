"""The gate: an item's way from its proposal to its results."""
