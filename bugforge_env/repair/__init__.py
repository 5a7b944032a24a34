"""The repair tool: one search over the suspicious regions of a project. A file is a project with one region."""
