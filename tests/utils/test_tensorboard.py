import pytest

import wherry


def test_what_is_logged_can_be_read_back(tmp_path):
    events = pytest.importorskip("tensorboardX.proto.event_pb2")
    loss = wherry.tensor(1.5, requires_grad=True)
    with wherry.utils.tensorboard.SummaryWriter(log_dir=tmp_path) as writer:
        writer.add_scalar("loss", loss * 2, wherry.tensor(7))
        writer.add_histogram("weight", wherry.arange(4).bfloat16(), 8)
    (path,) = tmp_path.iterdir()
    data, found = path.read_bytes(), {}
    while data:
        size = int.from_bytes(data[:8], "little")
        event, data = events.Event.FromString(data[12 : 12 + size]), data[16 + size :]
        found.update(
            {v.tag: (event.step, v.simple_value or v.histo.sum) for v in event.summary.value}
        )
    assert found == {"loss": (7, 3.0), "weight": (8, 6.0)}
