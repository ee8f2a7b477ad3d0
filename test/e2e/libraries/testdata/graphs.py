"""Train, and keep autograd graphs in the way that the argument names. `logged` is innocent."""
import sys
import time

import torch
from torch import nn


class Square(torch.autograd.Function):
    @staticmethod
    def forward(context, x):
        context.save_for_backward(x)
        return x * x

    @staticmethod
    def backward(context, gradient):
        return 2 * context.saved_tensors[0] * gradient


torch.set_num_threads(1)
way = sys.argv[1]
cell, layer = nn.GRUCell(256, 256), nn.Linear(256, 256)
optimizer = torch.optim.Adam([*cell.parameters(), *layer.parameters()])
logged, state, total, table, nodes = [], torch.zeros(256, 256), 0, torch.zeros(256), []
scale = nn.Parameter(torch.ones(1))
for step in range(256):
    x = torch.randn(256, 256)
    optimizer.zero_grad()
    loss = layer(cell(x)).square().mean()
    loss.backward()
    optimizer.step()
    logged.append(loss.detach())
    if way == "state":
        state = torch.tanh(layer(state + x))
    elif way == "cell":
        cell.hidden = torch.tanh(layer(getattr(cell, "hidden", state) + x))
        output = cell.hidden.mean()  # leads to the same graph, and is nearer
    elif way == "total":
        total = total + Square.apply(layer(x)).mean()
    elif way == "table":
        table[step] = torch.tanh(layer(x)).mean()
    elif way == "scale":
        (scale * layer(x).detach()).square().mean().backward(create_graph=True)
    elif way == "nodes":
        nodes.append(torch.tanh(layer(x)).mean().grad_fn)
    time.sleep(0.015)
