"""Train a six-layer transformer on a GPU of 16 GiB, and print torch's own counts of what it took."""
import argparse
import json
import time

import torch
from torch import nn

parser = argparse.ArgumentParser()
parser.add_argument("--batch", type=int, default=16)
parser.add_argument("--steps", type=int, default=100)
parser.add_argument("--layer-seconds", type=float, default=0)
parser.add_argument("--keep", choices=["losses", "validation", "sum"])
args = parser.parse_args()


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed = nn.Embedding(8000, 512)
        self.body = nn.TransformerEncoder(nn.TransformerEncoderLayer(512, 8, 2048, batch_first=True), 6)
        self.head = nn.Linear(512, 8000)

    def forward(self, tokens):
        hidden = self.body(self.embed(tokens))  # the layers
        logits = self.head(hidden)
        return nn.functional.cross_entropy(logits.flatten(0, 1), tokens.flatten())


share = (16 << 30) / torch.cuda.get_device_properties(0).total_memory
if share < 1:
    torch.cuda.set_per_process_memory_fraction(share)
model = Net().cuda()
for layer in model.body.layers if args.layer_seconds else []:
    layer.register_forward_hook(lambda *_: time.sleep(args.layer_seconds))
optimizer = torch.optim.AdamW(model.parameters())
history, total = [], 0
for step in range(args.steps):
    tokens = torch.randint(8000, (args.batch, 256)).cuda()
    optimizer.zero_grad()
    loss = model(tokens)
    loss.backward()  # the backward pass
    optimizer.step()
    history.append(loss if args.keep == "losses" else loss.item())
    if args.keep == "validation" and step % 10 == 0:
        history.append(model(tokens[:2]))  # validates
    if args.keep == "sum":
        history.append(loss.detach())
        if step % 10 == 0:
            total = total + model(tokens[:2])  # adds up
    time.sleep(0.03)

optimizer.zero_grad()
print(json.dumps({
    "parameters": sum(weight.nbytes for weight in model.parameters()),
    "optimizer state": sum(value.nbytes for state in optimizer.state.values() for value in state.values()),
    "activations": torch.cuda.max_memory_allocated() - torch.cuda.memory_allocated(),
    "slack": torch.cuda.max_memory_reserved() - torch.cuda.max_memory_allocated(),
}))
