"""The Python that tests share with the benchmarks and the demo is in harness/."""
