"""Two ranks on the double of NVML. The second leaves a context on the first one's GPU."""
import multiprocessing

from fake_gpu import await_readings, hold

MiB = 1 << 20
context = multiprocessing.get_context("fork")
together = context.Barrier(2)


def work(rank):
    hold(0, 400 * MiB)
    for size in (4000, 6000):
        hold(rank, size * MiB, busy=True)
        together.wait()
        await_readings(2)
    together.wait()


ranks = [context.Process(target=work, args=(rank,)) for rank in range(2)]
for rank in ranks:
    rank.start()
for rank in ranks:
    rank.join()
