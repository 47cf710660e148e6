"""Search spaces: their parameters, and the map between configs and points of the unit cube."""
