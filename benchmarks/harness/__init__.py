"""What the benchmarks share: players, problems, running them, and showing the figures."""
