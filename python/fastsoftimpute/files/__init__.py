"""Tables and ratings, read from the files that people have and written back.

Every format becomes a `Sheet`, a grid of named columns. `table` and `ratings` give it a meaning.
"""
