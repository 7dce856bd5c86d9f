"""Find candidates, and validate each before any call is spent on it."""
