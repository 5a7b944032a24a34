"""The code that runs inside the sandbox.

`__main__` loads these modules without the rest of BugForge. The code under test may share their process and patch any
library, so they bind names with `from ... import` and have their own copy of the builtins.
"""
