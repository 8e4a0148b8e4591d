"""Helpers for the tests of the web page, with and without a browser."""
