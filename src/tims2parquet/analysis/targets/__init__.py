"""Target lists as people have them, turned into arrays."""
