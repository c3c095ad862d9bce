"""The pretend GPU shows the races that a real one would hide on most days. Helpers here run in its process."""

import pytest
import torch


def download():
    stream = torch.cuda.current_stream()
    before = stream.record_event()
    host = torch.ones(3, device="cuda").to("cpu", non_blocking=True)
    after = stream.record_event()
    later = torch.empty(2, 3, pin_memory=True)[1].copy_(torch.ones(3, device="cuda"), non_blocking=True)
    before.synchronize()
    assert host.isnan().all()
    after.synchronize()
    assert host.tolist() == [1, 1, 1]
    assert later.isnan().all()
    torch.cuda.synchronize()
    assert later.tolist() == [1, 1, 1]


def upload_a_download_again():
    host = torch.ones(3, device="cuda").to("cpu", non_blocking=True)
    again = host[1:].to("cuda", non_blocking=True)
    assert host.isnan().all()
    with torch.cuda.stream(torch.cuda.Stream("cuda")):
        assert host.to("cuda", non_blocking=True).isnan().all()
    assert again.tolist() == [1, 1]


def upload_aside():
    side = torch.cuda.Stream("cuda")
    with torch.cuda.stream(side):
        return side, torch.ones(3).pin_memory().to("cuda", non_blocking=True)


def use_an_upload():
    main = torch.cuda.current_stream("cuda")
    for wait in (main.wait_stream, lambda side: main.wait_event(side.record_event()), lambda side: side.synchronize()):
        side, x = upload_aside()
        with pytest.raises(RuntimeError, match="has not waited"):
            x[1:].sum()
        wait(side)
        assert x.sum() == 3


def download_aside():
    x, side = torch.ones(3, device="cuda"), torch.cuda.Stream("cuda")
    with torch.cuda.stream(side), pytest.raises(RuntimeError, match="has not waited"):
        x.to("cpu", non_blocking=True)


@pytest.mark.parametrize("check", [download, upload_a_download_again, use_an_upload, download_aside])
def test_values_are_there_only_for_those_who_have_waited(gpu, check):
    gpu.call(check)


def free_an_upload(recorded):
    main, (side, x) = torch.cuda.current_stream(), upload_aside()
    main.wait_stream(side)
    if recorded:
        x.record_stream(main)
    x.sum()


@pytest.mark.parametrize("recorded", [False, True])
def test_a_tensor_freed_while_another_stream_may_read_it_is_noted(gpu, recorded):
    assert gpu.call(free_an_upload, recorded).early_frees.total() == (not recorded)
