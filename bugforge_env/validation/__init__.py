"""Patch validation: running the tests on a changed file or project, under an execution budget."""
