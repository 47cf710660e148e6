"""Showing a sweep: in the terminal, as a table and as a page. All of it comes from the journal."""
