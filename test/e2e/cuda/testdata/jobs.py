"""jobs.py NAME: small jobs for a GPU, simulated or real."""
import contextlib
import gc
import io
import multiprocessing
import os
import sys
import threading
import time

import torch
from torch import nn

MIB = 1 << 20
history = []


def take(mib, device="cuda"):
    return torch.empty(int(mib * MIB), dtype=torch.uint8, device=device)


def work(device="cuda", steps=70):
    model = nn.Sequential(nn.Conv2d(3, 32, 3), nn.BatchNorm2d(32), nn.ReLU(), nn.Conv2d(32, 8, 3)).to(device)
    for _ in range(steps):
        model(torch.empty(32, 3, 128, 128, device=device)).mean().backward()
        time.sleep(0.04)


def both():
    work("cuda:0", 40)
    work("cuda:1", 40)


def synchronize():
    os.environ["CUDA_VISIBLE_DEVICES"] = "1,0"
    work("cuda:1")
    torch.cuda.synchronize()  # names no device


def tiny():
    history.append(torch.ones(1).cuda())  # one number
    work("cuda:1")


def load():
    saved = io.BytesIO()
    torch.serialization.register_package(0, lambda _: "cuda:0", lambda *_: None)
    torch.save(torch.ones(MIB), saved)
    torch.cuda.set_device(1)
    torch.load(io.BytesIO(saved.getvalue()))  # restores
    work()


def thread():
    torch.cuda.set_device(1)
    helper = threading.Thread(target=lambda: torch.ones(4).cuda())  # in a thread
    helper.start()
    work()
    helper.join()


def fill(is_full):
    history.append(take(torch.cuda.mem_get_info(0)[0] // MIB - 100, 0))
    is_full.set()
    time.sleep(60)


def full():
    context = multiprocessing.get_context("fork")
    is_full = context.Event()
    context.Process(target=fill, args=(is_full,), daemon=True).start()
    is_full.wait()
    work("cuda:1")
    torch.cuda.synchronize()  # on a full device


def total_mib():
    return torch.cuda.get_device_properties(0).total_memory // MIB


def exhaust():
    while True:
        history.append(take(total_mib() / 100))  # fills it
        time.sleep(0.05)


def too_large():
    history.append(take(total_mib() * 0.6))  # is in the way
    take(total_mib() * 0.5)  # is refused


def caught():
    with contextlib.suppress(torch.cuda.OutOfMemoryError):
        too_large()
    history.clear()
    work()


def capped():
    torch.cuda.set_per_process_memory_fraction(0.25)
    history.append(take(total_mib() * 0.2))
    take(total_mib() * 0.1)


def wrapped():
    class StepFailed(Exception):
        args = property(lambda self: (f"step failed: {self.__cause__}" + " " * (64 << 20),))  # unmapped when freed

    try:
        too_large()
    except RuntimeError as error:
        raise StepFailed from error


def evaluate():
    model = torch.nn.Sequential(*[torch.nn.Linear(1024, 1024) for _ in range(24)]).cuda()
    optimizer = torch.optim.AdamW(model.parameters())
    for _ in range(30):
        model(torch.empty(64, 1024, device="cuda")).sum().backward()
        optimizer.step()
        time.sleep(0.1)
    for _ in range(60):
        history.append(model(torch.empty(512, 1024, device="cuda")))  # evaluates
        time.sleep(0.1)


def replay():
    """Keep 300 detached states of 1 MiB. The line that makes them also makes the activations of each step."""
    cell, state = nn.GRUCell(512, 512).cuda(), torch.zeros(512, 512, device="cuda")
    for _ in range(600):
        state = cell(state.detach(), state.detach())
        history.append(state.detach())
        del history[:-300]
        time.sleep(0.01)


def slack():
    """It lasts over a quarter of the run, and so is no load, even where a busy machine makes the import slow."""
    for step in range(1, 41):
        take(step * 12)
        work(steps=5)


def pinned():
    work(steps=1)
    for _ in range(64):
        history.append(torch.empty(8 * MIB, dtype=torch.uint8, pin_memory=True))  # pins
        work(steps=2)


def untouched():
    for _ in range(50):
        torch.ones(MIB).sum()
        time.sleep(0.02)
    # This fails in the child of a process that has initialised the driver.
    if os.fork() == 0:
        os._exit(take(1).numel() != MIB)
    assert os.wait()[1] == 0
    assert not torch.cuda.is_initialized()


def undisturbed():
    """Neither a tracer nor the collector notices the readings, and torch's profiler still hears of allocations."""
    take(1)
    block, functions, collections = torch.ones(100_000), set(), []

    def copy():
        for _ in range(100):
            block.clone()
            time.sleep(0.01)

    gc.collect()
    gc.set_threshold(8)
    gc.callbacks.append(lambda *_: collections.append(1))
    sys.settrace(lambda frame, *_: functions.add(frame.f_code.co_name))
    copy()
    sys.settrace(None)
    seen = len(collections)
    assert (functions, seen) == ({"copy"}, 0), (functions, seen)
    gc.set_threshold(700)
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU], profile_memory=True) as profile:
        history.append(take(4))
    assert any(event.device_memory_usage == 4 * MIB for event in profile.events())


if __name__ == "__main__":
    globals()[sys.argv[1]]()
