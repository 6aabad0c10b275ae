"""Servers that speak just enough of the examples' protocols, from this process, on the addresses of lab hosts."""

import socket
import ssl
import struct
import threading
from contextlib import ExitStack, suppress

from lab.description import family_of
from lab.process import run

FAMILIES = {4: socket.AF_INET, 6: socket.AF_INET6}


class Servers(ExitStack):
    def __init__(self, lab, directory):
        super().__init__()
        self._lab = lab
        # What a host answers with 200, and the (sender, text) of each datagram that it got.
        self.paths = {name: set() for name in lab.nodes}
        self.logged = {name: [] for name in lab.nodes}
        key = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:prime256v1", "-nodes", "-keyout", directory / "key"]
        run(["openssl", "req", "-x509", *key, "-subj", "/CN=example", "-out", directory / "certificate"])
        self._tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        self._tls.load_cert_chain(directory / "certificate", directory / "key")

    def streams(self, host, port, converse, *, tls=False, family=4):
        listener = self._bound(host, port, socket.SOCK_STREAM, family)
        listener.listen(128)

        def serve(connection, peer):
            with suppress(OSError), connection:
                secured = self._tls.wrap_socket(connection, server_side=True) if tls else connection
                with secured, secured.makefile("rwb", buffering=0) as stream:
                    converse(host, peer[0], stream)

        _repeat(lambda: threading.Thread(target=serve, args=listener.accept(), daemon=True).start(), listener)

    def datagrams(self, host, port, answer, *, family=4):
        sock = self._bound(host, port, socket.SOCK_DGRAM, family)

        def serve():
            request, peer = sock.recvfrom(2048)
            if request and (reply := answer(host, peer[0], request)):
                sock.sendto(reply, peer)

        _repeat(serve, sock)

    def http(self, host, _, stream):
        path = stream.readline().decode().partition(" ")[2].partition(" ")[0]
        while stream.readline().strip():
            pass
        stream.write(f"HTTP/1.0 {200 if path in self.paths[host] else 503} -\r\n\r\n{host}\n".encode())

    def log(self, host, peer, request):
        self.logged[host].append((peer, request.decode()))

    def _bound(self, host, port, kind, family):
        address = self._lab[host].address(family)
        sock = self.enter_context(self._lab[host].namespace.socket(FAMILIES[family_of(address)], kind))
        # So that its thread notices when it is closed.
        sock.settimeout(1)
        sock.bind((address, port))
        return sock


def _repeat(step, sock):
    def work():
        while sock.fileno() >= 0:
            with suppress(OSError):
                step()

    threading.Thread(target=work, daemon=True).start()


def dns(host, peer, query):
    """An A record for the check, and a TXT record that tells who answered whom."""
    question = query[12 : query.index(b"\0", 12) + 5]
    text = f"{host} {peer}".encode()
    records = ((1, socket.inet_aton("192.0.2.80")), (16, bytes([len(text)]) + text))
    answers = b"".join(struct.pack("!HHHIH", 0xC00C, kind, 1, 60, len(data)) + data for kind, data in records)
    return query[:2] + struct.pack("!5H", 0x8400, 1, 2, 0, 0) + question + answers


def dns_over_tcp(host, peer, stream):
    if query := stream.read(int.from_bytes(stream.read(2))):
        reply = dns(host, peer, query)
        stream.write(len(reply).to_bytes(2) + reply)


def smtp(host, peer, stream):
    stream.write(f"220 {host} {peer}\r\n".encode())
    stream.readline()
    stream.write(b"221 Bye\r\n")


def imap(host, peer, stream):
    stream.write(f"* OK {host} {peer}\r\n".encode())
    stream.readline()


def session(host, _, stream):
    while stream.readline():
        stream.write(f"{host}\n".encode())
