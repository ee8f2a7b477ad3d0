"""Label shop listings by the badges on their pages."""
import collections
import random
import time

from selectolax.lexbor import LexborHTMLParser

RULES = {"sale": "div.price > span.was", "scarce": "p.stock.low", "rated": "ul.reviews li[data-stars='5']"}


def page(number):
    was = "<span class='was'>19.99</span>" if number % 3 == 0 else ""
    reviews = "".join(f"<li data-stars='{random.randint(1, 5)}'>Review {n}</li>" for n in range(30))
    return (f"<html><body><h1>Item {number}</h1><div class='price'>{was}<b>14.99</b></div>"
            f"<p class='stock {random.choice(['low', 'ok'])}'>In stock</p><ul class='reviews'>{reviews}</ul></body></html>")


def labels(html):
    tree = LexborHTMLParser(html)
    found = []
    for label, rule in RULES.items():
        if tree.css_matches(rule):
            found.append(label)
    return found


def main():
    totals = collections.Counter()
    for number in range(3600):
        totals.update(labels(page(number)))
        time.sleep(0.0027)
    print(sorted(totals))


main()
