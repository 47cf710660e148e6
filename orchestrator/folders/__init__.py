"""Trials' folders: where they are kept, and copying them from place to place."""
