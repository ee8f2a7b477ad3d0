"""A task that leaks. Its broker and its results are folders, so it needs no server. celery_drive.py runs it."""

import os

import pace
import workload
from celery import Celery

kept = []
app = Celery("celery_app", broker="filesystem://", backend=f"file://{os.path.abspath('results')}")
app.conf.broker_transport_options = {"data_folder_out": "sent", "data_folder_in": "queue", "polling_interval": 0.005}


@app.task
def render(number):
    workload.keep(kept, b"x" * pace.PIECE)
    pace.allocate()
    return number * number, os.getpid()
