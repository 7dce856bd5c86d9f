"""A home's files: the state, the log, the history and their locks."""
