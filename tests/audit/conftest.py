import sys

import pytest


@pytest.fixture(autouse=True)
def one_thread():
    """On a busy machine, PyTorch's threads spend far longer waiting than these tensors take."""
    torch = sys.modules["torch"]
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(threads)
