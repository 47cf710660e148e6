"""Which point of a region to try: scores to maximise, and the one search that maximises them."""
