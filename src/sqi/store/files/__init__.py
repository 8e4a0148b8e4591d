"""The index of the file store: where each chunk lies, who has sent it, and what uses it."""
