"""Search results, linked to the spectra of a dataset."""
