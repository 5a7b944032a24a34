"""Waiting for a condition in another process."""

import time


def wait_until(get_result):
    """Return the first true value of `get_result()`. pytest-timeout ends the wait if there is none."""
    while not (result := get_result()):
        time.sleep(0.005)
    return result
