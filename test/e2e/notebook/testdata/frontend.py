"""Drives one kernel as a Jupyter server does. Each line of stdin is an order in JSON, and gets one line back."""

import json
import os
import sys

from jupyter_client.manager import KernelManager

PATIENCE = 60


def run(code, interrupt_at=None):
    reply = {"Stdout": "", "Stderr": "", "Text": "", "HTML": "", "Error": ""}
    request = client.execute(code, stop_on_error=False)
    while True:
        if not client.iopub_channel.socket.poll(100):
            if manager.is_alive():
                continue
            return {**reply, "Error": "died"}
        message = client.get_iopub_msg(timeout=PATIENCE)
        kind, content = message["msg_type"], message["content"]
        if message["parent_header"].get("msg_id") != request:
            continue
        if kind == "stream":
            reply[content["name"].title()] += content["text"]
            if interrupt_at and interrupt_at in content["text"]:
                manager.interrupt_kernel()
        elif kind in ("display_data", "execute_result"):
            reply["Text"] += content["data"].get("text/plain", "")
            reply["HTML"] += content["data"].get("text/html", "")
        elif kind == "error":
            reply["Error"] = content["ename"]
        elif kind == "status" and content["execution_state"] == "idle":
            return reply


def connect():
    connected = manager.client()
    connected.start_channels()
    connected.wait_for_ready(PATIENCE)
    return connected


manager = KernelManager(kernel_name=sys.argv[1], ip="127.0.0.1")
manager.start_kernel(stdout=sys.stderr)
client = connect()
for line in sys.stdin:
    order, answer = json.loads(line), {}
    if order["do"] == "run":
        answer = run(order["code"], order.get("interrupt_at"))
    elif order["do"] == "restart":
        client.stop_channels()
        manager.restart_kernel(now=not manager.is_alive())
        client = connect()
    elif order["do"] == "shutdown":
        manager.shutdown_kernel()
    elif order["do"] == "crash":
        print("{}", flush=True)
        os._exit(1)
    print(json.dumps(answer), flush=True)
if manager.has_kernel:
    manager.shutdown_kernel(now=True)
