"""A healthy job with fixed work for about ten minutes: it trains a small CNN, and summarises each epoch in Python."""
import ctypes
import json

import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

# By default glibc trims and refills its heap at each step in some runs and never in others. That moves the CPU time by
# a tenth, and would hide a cost of 1%.
M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3
ctypes.CDLL(None).mallopt(M_TRIM_THRESHOLD, 256 << 20)
ctypes.CDLL(None).mallopt(M_MMAP_THRESHOLD, 32 << 20)

torch.set_num_threads(1)
torch.manual_seed(0)
data = TensorDataset(torch.randn(2048, 1, 28, 28), torch.randint(0, 10, (2048,)))
model = nn.Sequential(nn.Conv2d(1, 8, 3), nn.ReLU(), nn.MaxPool2d(2), nn.Flatten(), nn.Linear(1352, 10))
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
for epoch in range(2100):
    rows = []
    for images, labels in DataLoader(data, batch_size=32, shuffle=True):
        optimizer.zero_grad()
        scores = model(images)
        nn.functional.cross_entropy(scores, labels).backward()
        optimizer.step()
        rows += [{"epoch": epoch, "scores": row} for row in scores.tolist()]
    summary = json.loads(json.dumps(rows))
print("RESULT", len(summary))
