"""The one lifecycle of a running sweep. It knows nothing of Ray."""
