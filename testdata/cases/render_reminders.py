"""Write appointment reminders in each patient's locale."""
import datetime
import os
import random
import time

from babel.dates import format_datetime

LOCALES = ["en_GB", "de_DE", "fr_FR", "es_ES"]
NOTES = ("Please arrive ten minutes early and bring your insurance card, a list of the medicines you take and any "
         "letters from other clinics. If you cannot attend, call us at least one day ahead so that we can offer the "
         "time to someone else. Parking is behind the east wing, and the number 14 bus stops at the main door.")


def reminder(booking, when, locale):
    layout = f"'Booking {booking}: we expect you on' EEEE d MMMM 'at' HH:mm'. {NOTES}'"
    return format_datetime(when, layout, locale=locale)


def main():
    start = datetime.datetime(2024, 3, 4, 8, 0)
    with open(os.devnull, "w") as outbox:
        for booking in range(100000, 225000):
            when = start + datetime.timedelta(minutes=15 * random.randrange(4000))
            outbox.write(reminder(booking, when, random.choice(LOCALES)) + "\n")
    print("done")


main()
