"""Both ends of real SCTP associations. It runs on a virtual machine, as `serve NAME ADDRESS,PORT...` or `call`."""

import json
import os
import socket
import sys
import threading
from contextlib import suppress


def converse(name, association):
    with suppress(OSError), association, association.makefile("rb") as lines:
        for line in lines:
            association.sendall(name.encode() + b" " + line)


def accept(name, listener):
    while True:
        threading.Thread(target=converse, args=(name, listener.accept()[0])).start()


def serve(name, *places):
    """Echo each line after the name of the host, until the input ends."""
    for address, port in (item.split(",") for item in places):
        listener = bound(address, int(port))
        listener.listen()
        threading.Thread(target=accept, args=(name, listener)).start()
    print("listening", flush=True)
    sys.stdin.read()
    os._exit(0)


def bound(address, port):
    # Bound to one address, an end does not offer the host's others to its peer as further paths.
    sock = socket.socket(socket.AF_INET6 if ":" in address else socket.AF_INET, socket.SOCK_STREAM, socket.IPPROTO_SCTP)
    sock.bind((address, port))
    return sock


def call():
    """For each line [source, source port, address, port, text], send the text and print the reply."""
    held = {}
    for line in sys.stdin:
        *ends, text = json.loads(line)
        ends = tuple(ends)
        try:
            if ends not in held:
                sock = bound(*ends[:2])
                sock.settimeout(15)
                sock.connect(ends[2:])
                held[ends] = sock.makefile("rw")
            held[ends].write(f"{text}\n")
            held[ends].flush()
            print(held[ends].readline().strip(), flush=True)
        except OSError as error:
            print(repr(error), flush=True)


if __name__ == "__main__":
    {"serve": serve, "call": call}[sys.argv[1]](*sys.argv[2:])
