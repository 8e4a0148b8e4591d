"""The routes of each page, and what only they need."""
