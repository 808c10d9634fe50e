"""Benchmarks. Each sets the worker beside a bare baseline, in one run, and checks the result."""
