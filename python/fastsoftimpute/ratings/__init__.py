"""`Recommender`: ratings and choices."""
