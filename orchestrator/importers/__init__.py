"""Tables and earlier sweeps, read as results in a given space."""
