"""Plumbing with no trading in it: the compiler's gateway, records, settings, files and users' code."""
