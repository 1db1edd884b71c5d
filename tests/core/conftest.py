import pytest


@pytest.fixture(params=["auto", "svd"])
def solver(request):
    return request.param
