"""Reading and checking a sweep file."""
