"""Train a small network to recognise plants from photographs of their leaves."""
import time

import torch
from torch import nn
from torch.utils.data import DataLoader, Dataset

EPOCHS = 7


class Leaves(Dataset):
    def __init__(self):
        self.photos = torch.randint(0, 256, (192, 3, 256, 256), dtype=torch.uint8)

    def __len__(self):
        return len(self.photos)

    def __getitem__(self, index):
        time.sleep(0.007)
        return self.photos[index, :, ::4, ::4].float() / 255, index % 10


def main():
    torch.manual_seed(0)
    loader = DataLoader(Leaves(), batch_size=16, shuffle=True, num_workers=2, multiprocessing_context="fork")
    model = nn.Sequential(nn.Conv2d(3, 8, 3, stride=2), nn.ReLU(), nn.AdaptiveAvgPool2d(4), nn.Flatten(),
                          nn.Linear(128, 10))
    optimizer = torch.optim.Adam(model.parameters())
    history = []
    print(f"training for {EPOCHS} epochs")
    for _ in range(EPOCHS):
        for photos, labels in loader:
            loss = nn.functional.cross_entropy(model(photos), labels)
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            history.append(loss.item())
    print(f"final loss {history[-1]:.3f}")


if __name__ == "__main__":
    main()
