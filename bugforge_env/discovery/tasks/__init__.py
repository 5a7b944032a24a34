"""The built-in tasks, one per directory. Their hidden tests share the page objects in `users`."""
