"""Data files, goldens, diffs and reports: the functions behind the commands."""
