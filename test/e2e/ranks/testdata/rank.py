"""rank.py [RANK=FATE]... [steps=N]: one rank, healthy unless its fate is leak, crash, kill, large or refused."""
import os
import signal
import sys
import time

rank = next(os.environ[name] for name in ("RANK", "OMPI_COMM_WORLD_RANK", "SLURM_PROCID") if name in os.environ)
fates = dict(word.split("=") for word in sys.argv[1:])
fate = fates.get(rank)
model = b"m" * ((200 if fate == "large" else 20) << 20)
history = []
if "TORCHELASTIC_RUN_ID" in os.environ:
    import torch
    import torch.distributed as dist

    dist.init_process_group("gloo")
for step in range(int(fates.get("steps", 80))):
    batch = b"b" * (1 << 20)  # the batch
    if fate == "leak":
        history.append(batch)
    if step == 60 and fate == "crash":
        os._exit(3)
    if step == 60 and fate == "kill":
        os.kill(os.getpid(), signal.SIGKILL)
    if step == 60 and fate == "refused":
        table = bytearray(1 << 46)
    if "TORCHELASTIC_RUN_ID" in os.environ:
        dist.all_reduce(torch.ones(1))
    time.sleep(0.05)
os._exit(0)  # on a busy machine, tearing torch down takes as long as the steps
