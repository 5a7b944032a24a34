# The stored project has tests of its own.
collect_ignore = ["fixtures"]
