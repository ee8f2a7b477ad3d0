"""A DataLoader that is faster than its consumer, as in training. usage: loader.py WORKERS"""

import sys
import time

import torch
from torch.utils.data import DataLoader, Dataset


class Photos(Dataset):
    def __len__(self):
        return 40 * 8

    def __getitem__(self, index):
        return torch.full((3, 224, 224), float(index))


if __name__ == "__main__":
    torch.set_num_threads(1)
    for batch in DataLoader(Photos(), batch_size=8, num_workers=int(sys.argv[1])):
        batch.sum()
        time.sleep(0.1)
