"""Classify support tickets, then draft a reply to the urgent ones."""
import time

import numpy as np

TICKETS, WIDTH = 60, 2048


class Model:
    def __init__(self, layers):
        self.weights = [np.full((WIDTH, WIDTH), 1 / WIDTH, dtype=np.float32) for _ in range(layers)]

    def __call__(self, vector):
        for weight in self.weights:
            vector = np.tanh(weight @ vector)
        return float(vector.mean())


def main():
    rng = np.random.default_rng(8)
    tickets = [rng.random(WIDTH, dtype=np.float32) for _ in range(TICKETS)]
    print(f"triaging {TICKETS} tickets")
    classifier = Model(layers=7)
    urgency = []
    for ticket in tickets:
        urgency.append(classifier(ticket))
        time.sleep(0.095)
    writer = Model(layers=13)
    drafts = []
    for n in np.argsort(urgency)[-10:]:
        drafts.append(writer(tickets[n]))
        time.sleep(0.2)
    print(f"{len(drafts)} replies drafted")


if __name__ == "__main__":
    main()
