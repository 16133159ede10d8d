"""The results of search engines, in our own terms and units."""
