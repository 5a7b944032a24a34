"""Tasks that consist of one file of a project and are validated by the project's own tests."""
