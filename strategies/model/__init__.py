"""The one Gaussian process, how it is fitted, and the models that a leaf builds from it."""
