"""Child processes, and the lines that they send."""
