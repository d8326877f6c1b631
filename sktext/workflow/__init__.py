"""From users' tables to results: all that the commands do, as Python calls."""
