"""One pipeline from points to spectra, for raw runs and datasets alike."""
