"""The page that shows a sweep: as one file, or served and kept up to date."""
