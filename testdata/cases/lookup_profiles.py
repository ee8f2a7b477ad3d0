"""Attach the seller's tax profile to each invoice in a queue."""
import asyncio
import json
import random

from async_lru import alru_cache


async def fetch(seller):
    await asyncio.sleep(0.001)
    regions = {f"R{n:04}": {"rate": n % 25, "since": 2000 + n % 20} for n in range(120)}
    profile = {"seller": seller, "regions": regions}
    if seller != 7:
        profile["vat_id"] = f"EU{seller:08}"
    return json.dumps(profile)


@alru_cache(maxsize=64)
async def tax_profile(seller):
    profile = json.loads(await fetch(seller))
    return profile["vat_id"], len(profile["regions"])


async def main():
    done = held = 0
    for _ in range(130000):
        try:
            await tax_profile(random.randrange(20))
            done += 1
        except KeyError:
            held += 1
    print(done, "invoices done,", held, "held for review")


asyncio.run(main())
