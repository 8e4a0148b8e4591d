"""Keeps an application and its scene loaded from one task of a session to the next."""
