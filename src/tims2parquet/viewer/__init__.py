"""The quality report and the viewer, which are pages for a browser, drawn with Bokeh."""
