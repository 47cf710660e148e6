"""What a study means: the best trials, the one to use, and what mattered."""
