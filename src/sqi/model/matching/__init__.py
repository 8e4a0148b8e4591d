"""What a step requires, what a worker offers, and whether the two fit."""
