"""The gate: the path of an item from its proposal to its results."""
