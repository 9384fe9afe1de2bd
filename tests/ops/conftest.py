import pytest
import torch


@pytest.fixture(autouse=True, scope="module")
def serial_pytorch():
    """On these sizes, waking PyTorch's threads costs more than they save."""
    before = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(before)
