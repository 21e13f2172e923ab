"""The stand-in for Anthropic's API in `proxy.py`: python benchmarks/proxy_upstream.py PORT

It answers at once. A short request that says "endless" gets a token every 40 ms, stamped with the time.
"""

import asyncio
import json
import re
import sys
import time
from contextlib import suppress

USAGE = {"input_tokens": 10, "output_tokens": 1}
MESSAGE = {"id": "msg_1", "type": "message", "role": "assistant", "model": "stand-in", "usage": USAGE}
ENDING = {"stop_reason": "end_turn", "stop_sequence": None}


def chunk(data):
    return b"%x\r\n%s\r\n" % (len(data), data)


def event(kind, **fields):
    return chunk(f"event: {kind}\ndata: {json.dumps({'type': kind, **fields})}\n\n".encode())


async def answer(body, writer):
    streams = re.search(rb'"stream": ?true', body)
    kind = b"text/event-stream" if streams else b"application/json"
    writer.write(b"HTTP/1.1 200 OK\r\ncontent-type: %s\r\ntransfer-encoding: chunked\r\n\r\n" % kind)
    if not streams:
        whole = MESSAGE | ENDING | {"content": [{"type": "text", "text": "Well."}]}
        writer.write(chunk(json.dumps(whole).encode()) + chunk(b""))
        return
    writer.write(event("message_start", message=MESSAGE | {"content": []}))
    writer.write(event("content_block_start", index=0, content_block={"type": "text", "text": ""}))
    while True:
        delta = {"type": "text_delta", "text": f"at {time.monotonic():.6f} "}
        writer.write(event("content_block_delta", index=0, delta=delta))
        await writer.drain()
        if len(body) > 10_000 or b"This is endless" not in body:
            break
        await asyncio.sleep(0.04)
    closing = event("content_block_stop", index=0) + event("message_delta", delta=ENDING, usage=USAGE)
    writer.write(closing + event("message_stop") + chunk(b""))


async def serve(reader, writer):
    with suppress(asyncio.IncompleteReadError, ConnectionError):
        while True:
            length = re.search(rb"(?i)content-length: (\d+)", await reader.readuntil(b"\r\n\r\n"))
            await answer(await reader.readexactly(int(length[1]) if length else 0), writer)
    writer.close()


async def main(port):
    server = await asyncio.start_server(serve, "127.0.0.1", port, backlog=256, limit=1 << 20)
    await server.serve_forever()


if __name__ == "__main__":
    asyncio.run(main(int(sys.argv[1])))
