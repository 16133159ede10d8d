"""The quality figures of each run, and which runs stand out from those of their method."""
