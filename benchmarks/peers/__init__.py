"""Mirror Bot beside three agent frameworks. Run it with `python3 -m benchmarks.peers`."""
