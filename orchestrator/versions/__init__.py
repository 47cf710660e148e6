"""Versions of a sweep's code and data: finding the sources, fingerprints and snapshots."""
