"""jobs.py NAME: small GPU jobs over the stand-in."""
import contextlib
import gc
import io
import os
import sys
import threading
import time

import fake_gpu
import stand_in
import torch
import torch.distributed as dist
from torch.utils.data._utils.pin_memory import pin_memory


class Trainer:
    def __init__(self):
        self.weights = [stand_in.on_device(200) for _ in range(10)]
        self.history = []

    def step(self, leaked_mib=0):
        activations = [stand_in.on_device(100) for _ in range(8)]
        torch.ones(100_000).sum()
        time.sleep(0.01)
        if leaked_mib:
            output = stand_in.on_device(leaked_mib)  # leaks
            self.history.append(output)
        del activations
        torch.ones(100_000).sum()
        time.sleep(0.01)


def train(steps=25, leaked_mib=0):
    trainer = Trainer()
    for _ in range(steps):
        trainer.step(leaked_mib)
    fake_gpu.await_readings()


def on_second_gpu():
    with torch.cuda.device(1):
        train()


def empty_cache():
    os.environ["CUDA_VISIBLE_DEVICES"] = "2,0,1"
    on_second_gpu()
    torch.cuda.empty_cache()  # at teardown


def full():
    stand_in.fill(0)
    on_second_gpu()
    torch.cuda.empty_cache()  # on a full device


def wrapped():
    class StepFailed(Exception):
        args = property(lambda self: (f"step failed: {self.__cause__}" + " " * (64 << 20),))  # unmapped when freed

    try:
        full()
    except RuntimeError as error:
        raise StepFailed from error


def load():
    saved = io.BytesIO()
    torch.serialization.register_package(0, lambda _: "cuda:0", lambda *_: None)
    torch.save(torch.ones(4), saved)
    torch.cuda.set_device(1)
    with contextlib.suppress(RuntimeError, AssertionError):  # the copy itself needs a real GPU
        torch.load(io.BytesIO(saved.getvalue()), weights_only=False)
    train()


def pin():
    def prefetch():
        pin_memory([torch.ones(4)])

    torch.cuda.set_device(1)
    thread = threading.Thread(target=prefetch)
    thread.start()
    train()
    thread.join()


def barrier():
    dist.init_process_group("gloo", store=dist.HashStore(), rank=0, world_size=1)
    dist.barrier(async_op=True)
    torch.cuda.set_device(1)
    train()


def two_gpus():
    torch.cuda.set_device(0)
    train(80)
    torch.cuda.set_device(1)
    train(80)


def retain():
    torch.cuda.set_device(1)
    train(300, leaked_mib=8)


def exhaust():
    torch.cuda.set_device(1)
    train(10_000, leaked_mib=50)


def untouched():
    fake_gpu.await_readings(2)
    for _ in range(50):
        torch.ones(100_000).sum()
        time.sleep(0.01)
    assert not torch.cuda.is_initialized()


def undisturbed():
    """Neither a tracer, nor the collector, nor a forked worker notices the readings."""
    torch.cuda.init()
    torch.cuda.set_device(1)
    block, files, collections = torch.ones(100_000), set(), []

    def work():
        for _ in range(100):
            block.clone()
            time.sleep(0.01)

    if os.fork() == 0:
        work()
        os._exit(0)
    gc.collect()
    gc.set_threshold(8)
    gc.callbacks.append(lambda *_: collections.append(1))
    sys.settrace(lambda frame, *_: files.add(frame.f_code.co_name))
    work()
    sys.settrace(None)
    seen = len(collections)
    assert (files, seen) == ({"work"}, 0), (files, seen)
    os.wait()


globals()[sys.argv[1]]()
