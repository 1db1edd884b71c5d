import fastsoftimpute as fsi
import pytest


def pytest_addoption(parser):
    parser.addoption("--fuzz", type=int, default=200, metavar="N", help="random problems to solve")


def pytest_generate_tests(metafunc):
    if "kernel_level" in metafunc.fixturenames:
        metafunc.parametrize("kernel_level", fsi.kernel_levels(), indirect=True)
    if "fuzz_seed" in metafunc.fixturenames:
        metafunc.parametrize("fuzz_seed", range(metafunc.config.getoption("--fuzz")))


@pytest.fixture
def kernel_level(request, monkeypatch):
    """Runs the test once on each kernel level that this processor has."""
    monkeypatch.setenv("FASTSOFTIMPUTE_KERNELS", request.param)
    return request.param
