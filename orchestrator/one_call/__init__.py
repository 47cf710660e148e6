"""``grovetune.optimize``."""
