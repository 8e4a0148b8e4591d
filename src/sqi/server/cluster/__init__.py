"""Several servers on PostgreSQL: one leads, and the others pass every request on to it."""
