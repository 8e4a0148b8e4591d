"""The database. No other package imports SQLAlchemy. Every function here blocks."""
