"""Running one trial of a sweep file on a worker, and reading what it reports."""
