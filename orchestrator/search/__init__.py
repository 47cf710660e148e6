"""The optimizer, which decides what to try and what to stop."""
