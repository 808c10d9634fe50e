"""The tools that users would otherwise run."""
