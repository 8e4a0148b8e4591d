"""Alembic's scripts. A released revision never changes; add the next one instead."""
