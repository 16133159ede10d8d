"""Spectra and tables on their way out: as tokens, or as files that the user names."""
