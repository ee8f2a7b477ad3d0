"""Replay a day of page views against the feature flags and report how often each was on."""
import json

from yggdrasil_engine.engine import UnleashEngine

FLAGS = [f"checkout-step-{n}" for n in range(24)]


def definition(name, percent):
    parameters = {"rollout": str(percent), "stickiness": "userId", "groupId": name}
    return {"name": name, "enabled": True, "strategies": [{"name": "flexibleRollout", "parameters": parameters}]}


def main():
    engine = UnleashEngine()
    features = [definition(name, 4 * n) for n, name in enumerate(FLAGS)]
    engine.take_state(json.dumps({"version": 2, "features": features}))
    for user in range(1000):
        decisions = {name: engine.is_enabled(name, {"userId": str(user)}) for name in FLAGS}
        for _ in range(100):
            for name, enabled in decisions.items():
                engine.count_toggle(name, enabled)
    print(engine.get_metrics()["toggles"][FLAGS[12]])


main()
