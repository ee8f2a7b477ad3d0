"""cuda_jobs.py NAME: jobs for a real GPU. Each takes under 3 GiB of it, but for `exhaust`."""
import multiprocessing
import os
import subprocess
import sys
import time

import torch
from torch import nn

MIB = 1 << 20
history = []


def train(device="cuda", keeps_graph=False, steps=200):
    model = nn.Sequential(nn.Linear(1024, 1024), nn.ReLU(), nn.Linear(1024, 1)).to(device)
    optimizer = torch.optim.SGD(model.parameters(), lr=1e-3)
    for _ in range(steps):
        model(torch.randn(1024, 1024, device=device)).square().mean().backward()
        optimizer.step()
        optimizer.zero_grad()
        score = model(torch.randn(1024, 1024, device=device)).mean()  # evaluates
        history.append(score if keeps_graph else score.item())
        time.sleep(0.04)


def healthy():
    train()
    print("reserved", torch.cuda.memory_reserved())


def retained():
    train(keeps_graph=True)


def slack():
    for step in range(1, 21):
        torch.empty(step * 12 * MIB, dtype=torch.uint8, device="cuda").fill_(1)
        train(steps=8)


def pinned():
    buffer = torch.ones(512 * MIB, dtype=torch.uint8).pin_memory()
    train(steps=100)
    del buffer


def idle_helper():
    torch.cuda.synchronize()  # in a helper
    time.sleep(8)


def helper():
    process = multiprocessing.get_context("spawn").Process(target=idle_helper)
    process.start()
    train()
    process.join()


def stray():
    train("cuda:1", steps=100)
    torch.cuda.mem_get_info(0)  # on the other GPU
    time.sleep(0.5)


def both():
    train("cuda:0", steps=100)
    train("cuda:1", steps=100)


def exhaust():
    size = torch.cuda.get_device_properties(0).total_memory // 150
    while True:
        history.append(torch.empty(size, dtype=torch.uint8, device="cuda"))  # fills it
        time.sleep(0.06)


def untouched():
    for _ in range(100):
        torch.ones(MIB).sum()
        time.sleep(0.03)
    listed = subprocess.check_output(["nvidia-smi", "--query-compute-apps=pid", "--format=csv,noheader"], text=True)
    assert not {str(os.getpid()), str(os.getppid())} & set(listed.split())
    # This fails in the child of a process that has initialised the driver.
    if os.fork() == 0:
        os._exit(int(torch.ones(1, device="cuda").item() != 1))
    assert os.wait()[1] == 0


if __name__ == "__main__":
    globals()[sys.argv[1]]()
