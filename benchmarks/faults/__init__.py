"""The fault campaign. Run it with `python3 -m benchmarks.faults`."""
