"""A seeded simulation of whole sweeps under faults. docs/architecture.md describes it."""
