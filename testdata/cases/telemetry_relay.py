"""Relay telemetry packets to a broker and count its confirmations."""
import asyncio
import zlib

PACKETS = 800


class Broker:
    def __init__(self):
        self.replies = {}
        self.confirmed = 0

    def send(self, number, topic, checksum):
        loop = asyncio.get_running_loop()
        self.replies[number] = reply = loop.create_future()
        if topic != "diagnostics":
            loop.call_later(0.02, self.on_reply, number, checksum)
        return reply

    def on_reply(self, number, checksum):
        self.replies.pop(number).set_result(checksum)


def encode(number):
    return number.to_bytes(4, "little") * 160_000


async def publish(broker, number, topic):
    packet = encode(number)
    echoed = await broker.send(number, topic, zlib.crc32(packet[:4096]))
    broker.confirmed += echoed == zlib.crc32(packet[:4096])


async def main():
    broker = Broker()
    print(f"relaying {PACKETS} packets")
    for number in range(PACKETS):
        topic = "position" if number % 2 else "diagnostics"
        task = asyncio.create_task(publish(broker, number, topic))
        task.set_name(f"{topic}-{number}")
        await asyncio.sleep(0.01)
    print(f"{broker.confirmed} confirmed")


if __name__ == "__main__":
    asyncio.run(main())
