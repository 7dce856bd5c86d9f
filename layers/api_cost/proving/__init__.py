"""Run a candidate beside the original, and judge its answers and its cost."""
