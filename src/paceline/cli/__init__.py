"""The command line: parse the arguments, call the library, and print the result.

Each command imports the library only when it runs, so that `--help` starts quickly.
"""
