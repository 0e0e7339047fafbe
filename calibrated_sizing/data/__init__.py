"""Readers of users' tables, and the one builder and checker of bars."""
