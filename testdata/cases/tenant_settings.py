"""Work out each tenant's effective settings, whose names are not case-sensitive."""
import collections
import random

from multidict import CIMultiDict

DEFAULTS = {f"Module{n // 20}.Option{n % 20}": "off" for n in range(700)}
PLANS = [{name: random.choice(["on", "off", "auto"]) for name in DEFAULTS} for _ in range(6)]


def effective(tenant):
    settings = CIMultiDict(DEFAULTS)
    settings.update(PLANS[tenant % len(PLANS)])
    settings["Tenant.Id"] = str(tenant)
    return settings


def main():
    modes = collections.Counter()
    for tenant in range(12000):
        modes[effective(tenant)["module3.option7"]] += 1
    print(sum(modes.values()), "tenants")


main()
