"""The viewer: a local server, and a page whose panels follow each other."""
