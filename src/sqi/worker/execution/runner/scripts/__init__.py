"""Turns a plan's scripts into commands. The server has validated them with openjd-model."""
