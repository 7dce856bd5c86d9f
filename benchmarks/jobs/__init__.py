"""Whole jobs, with a scripted model and approver. Run them with `python3 -m benchmarks.jobs`."""
