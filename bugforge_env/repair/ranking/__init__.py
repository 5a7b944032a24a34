"""Ranks plausible patches (those that pass the tests) by static checks and differential testing."""
