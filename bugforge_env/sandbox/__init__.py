"""Landlock and seccomp profiles, supervisor processes and resource limits.

`attributes`, `broker`, `cleanup`, `kernel`, `notifications`, `semaphores` and `supervisor` are also imported inside a
test worker, which may run a project's Python 3.10. They import only each other and the standard library.
"""
