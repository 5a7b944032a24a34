"""The isolated mode: the code runs in a process that holds no test, expected value or verdict.

The test process is trusted, and treats every message from the code's process as hostile.
"""
