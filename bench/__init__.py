"""The benchmark: what ./benchmark runs. docs/performance.md gives the method."""
