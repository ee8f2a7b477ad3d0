"""Validate the header of each supplier file and add up its order lines."""
import dataclasses
import datetime
import time

import marshmallow_dataclass


@dataclasses.dataclass
class Header:
    supplier: str
    sent: datetime.date
    currency: str


def download(number):
    header = {"supplier": f"S{number % 31}", "sent": "2023-05-02", "currency": "EUR"}
    lines = [f"SKU-{n:06},{n % 9 + 1},{100 + (n * number) % 9900}" for n in range(4000)]
    time.sleep(0.006)
    return header, lines


def import_file(number):
    fields, lines = download(number)
    header = marshmallow_dataclass.class_schema(Header)().load(fields)
    cents = 0
    for line in lines:
        _, quantity, price = line.split(",")
        cents += int(quantity) * int(price)
    return header.supplier, cents


def main():
    totals = {}
    for number in range(600):
        supplier, cents = import_file(number)
        totals[supplier] = totals.get(supplier, 0) + cents
    print(len(totals), "suppliers")


main()
