"""Many chromatograms in one pass over the tiles that they need.

SQL would join every peak to the list. Here a tile's order in m/z finds each target's few rows.
"""
