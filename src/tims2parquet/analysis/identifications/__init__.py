"""Search results: reading each engine's file, and linking its rows to the spectra of a dataset."""
