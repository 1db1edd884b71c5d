"""Tables and ratings, read from the files that people have and written back.

Every format becomes a `Sheet`, a grid of named columns. `table`, `rating_rows` and `columns` give
it a meaning.
"""
