"""Trains from a DataLoader whose workers keep something of each sample, and prints the weights to the last bit."""

import sys
import time

import pace
import torch


class Samples(torch.utils.data.Dataset):
    def __init__(self):
        self.seen = []

    def __len__(self):
        return 160

    def __getitem__(self, index):
        self.seen.append(b"x" * pace.PIECE)  # in a worker
        time.sleep(0 if pace.is_done() else 0.04)
        return torch.randn(16), torch.tensor([index / 100])


if __name__ == "__main__":
    torch.manual_seed(0)
    torch.set_num_threads(1)
    model = torch.nn.Linear(16, 1)
    workers = {"num_workers": 2, "multiprocessing_context": sys.argv[1], "persistent_workers": True}
    loader = torch.utils.data.DataLoader(Samples(), batch_size=4, shuffle=True, **workers)
    for _ in range(2):
        for inputs, wanted in loader:
            torch.nn.functional.mse_loss(model(inputs), wanted).backward()
            with torch.no_grad():
                for parameter in model.parameters():
                    parameter -= 0.01 * parameter.grad
            model.zero_grad()
    print(model.weight.tolist())
