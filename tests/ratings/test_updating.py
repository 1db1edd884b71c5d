"""Changing a fitted Recommender."""

from concurrent.futures import ThreadPoolExecutor

import fastsoftimpute as fsi

from tests.ratings.star_ratings import make_stars

STARS, TRUTH = make_stars()


def test_users_added_in_several_threads_are_all_kept():
    model = fsi.Recommender(2.0).fit(*STARS)
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda user: model.add_users(user, [1, 2], [5, 1]), range(1000, 1200)))
    assert model.knows(users=range(1000, 1200)).all()
