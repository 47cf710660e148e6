"""The mathematics of the search, on the unit cube. Nothing here knows of Ray, files or configs.

Every objective is minimised. A *point* has one column in [0, 1] per parameter; its *features*
are what a model sees, with each unordered choice spread into a one-hot block.
"""
