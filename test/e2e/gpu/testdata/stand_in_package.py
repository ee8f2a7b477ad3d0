"""Puts native_cuda.c below a real torch that was built without CUDA. The tests install it as the package stand_in."""
import types

import native_cuda
import torch
import torch.distributed

for name in dir(native_cuda):
    if name.startswith("_cuda_"):
        setattr(torch._C, name, getattr(native_cuda, name))
# torch.cuda took these from torch._C when it was imported.
torch.cuda._is_in_bad_fork = native_cuda._cuda_isInBadFork
torch.cuda._exchange_device = native_cuda._cuda_exchangeDevice
torch.cuda._maybe_exchange_device = native_cuda._cuda_maybeExchangeDevice
torch.cuda._cudart = types.SimpleNamespace(cudaMemGetInfo=native_cuda.forbidden)
torch.cuda._get_device_properties = native_cuda.forbidden
torch.cuda._queued_calls.clear()
torch.Tensor.pin_memory = native_cuda.pin
torch.distributed.ProcessGroup.barrier = native_cuda.use_current

fill = native_cuda.fill


def on_device(mib):
    """A real tensor, whose storage claims so many MiB of the current device."""
    torch.cuda._lazy_init()
    storage = torch._C._construct_storage_from_data_pointer(0, torch.device("cpu"), 0)
    tensor = torch.empty(0).set_(storage)
    native_cuda.allocate(storage._cdata, mib << 20)
    return tensor
