"""Where a dataset's files are, and how they are written and published."""
