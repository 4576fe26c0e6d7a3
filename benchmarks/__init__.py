"""Studies of the router. `python -m benchmarks` runs them all."""
