"""Speed, memory and skill, each measured beside its peer. docs/benchmarks.md has the figures."""
