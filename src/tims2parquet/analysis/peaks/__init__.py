"""Finding a trace's peak, its baseline and its area."""
