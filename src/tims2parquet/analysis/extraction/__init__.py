"""The traces and the peaks of many targets, in one pass over the tiles that they need.

SQL would join every point to the list. Here a tile's order in m/z finds each target's few rows.
"""
