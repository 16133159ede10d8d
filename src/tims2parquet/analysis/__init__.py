"""Traces, maps, target lists and sample sheets. Results are Arrow tables; nothing is drawn."""
