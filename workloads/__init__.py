"""Objectives and sweep files, written as a user would write them.

Each module has a function that takes a config, and a ``SPACE`` of Tune domains or a function
that builds one. The sweep files lie beside them.
"""
