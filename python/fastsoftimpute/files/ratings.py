from .rating_rows import Pairs, Ratings, read_pairs, read_ratings
from .reading import list_files

__all__ = ["Pairs", "Ratings", "list_files", "read_pairs", "read_ratings"]
