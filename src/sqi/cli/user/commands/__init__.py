"""The commands of `sqi`, a group to a file. Each imports what is slow only when it runs."""
