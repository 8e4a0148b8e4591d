"""The web page: rendered here from the service layer, and kept fresh by a little JavaScript."""
