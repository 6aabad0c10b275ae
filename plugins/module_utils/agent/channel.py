"""The one channel between balancers: lines of JSON over TLS, with each end known by its certificate."""

from __future__ import annotations

import json
import logging
import queue
import socket
import ssl
import threading
from contextlib import suppress
from typing import Any

from ..host.declared import AGENT_PORT, Cluster, Peer, family_of
from ..host.membership import IDENTITY

log = logging.getLogger("nftfarm")

Message = dict[str, Any]

_SILENCE_SECONDS = 10
_REDIAL_SECONDS = 0.3
_MOST_QUEUED = 200
_IP_FREEBIND = 15
# The certificates are pinned, and a balancer whose clock is wrong is still a peer.
_ANY_TIME = 0x200000


class Channel:
    """Each balancer dials every other, and only speaks on the connections that it has made."""

    def __init__(self, cluster: Cluster) -> None:
        self.heard: queue.SimpleQueue[tuple[str, Message]] = queue.SimpleQueue()
        self.has_new_listener = threading.Event()
        self._address = cluster["address"]
        self._peers = {ssl.PEM_cert_to_DER_cert(p["certificate"]): p for p in cluster["peers"] if p["certificate"]}
        self._outboxes: dict[str, queue.Queue[bytes]] = {}
        self._closed = threading.Event()
        self._listener = self._socket(AGENT_PORT)
        self._listener.listen()
        _start(self._accept, self._context(ssl.PROTOCOL_TLS_SERVER))
        for certificate, peer in self._peers.items():
            _start(self._keep_telling, peer, certificate, self._context(ssl.PROTOCOL_TLS_CLIENT))

    def tell(self, message: Message) -> None:
        line = json.dumps(message).encode() + b"\n"
        for name, outbox in list(self._outboxes.items()):
            try:
                outbox.put_nowait(line)
            except queue.Full:
                self._outboxes.pop(name, None)  # it is dialled anew, and then told everything

    def close(self) -> None:
        self._closed.set()
        self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()

    def _socket(self, port: int) -> socket.socket:
        sock = socket.socket(socket.AF_INET if family_of(self._address) == "ip" else socket.AF_INET6)
        try:
            sock.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            sock.setsockopt(socket.IPPROTO_IP, _IP_FREEBIND, 1)  # at boot the address may be yet to come
            sock.bind((self._address, port))
        except OSError:
            sock.close()
            raise
        return sock

    def _context(self, side: ssl._SSLMethod) -> ssl.SSLContext:
        context = ssl.SSLContext(side)
        context.minimum_version = ssl.TLSVersion.TLSv1_3
        context.check_hostname = False
        context.verify_mode = ssl.CERT_REQUIRED
        context.verify_flags |= ssl.VerifyFlags(_ANY_TIME)
        context.load_cert_chain(IDENTITY)
        for certificate in self._peers:
            context.load_verify_locations(cadata=certificate)
        return context

    def _accept(self, context: ssl.SSLContext) -> None:
        while not self._closed.is_set():
            try:
                _start(self._listen, context, self._listener.accept()[0])
            except OSError:
                self._closed.wait(_REDIAL_SECONDS)

    def _listen(self, context: ssl.SSLContext, sock: socket.socket) -> None:
        sock.settimeout(_SILENCE_SECONDS)
        with suppress(OSError, KeyError, ValueError), sock, context.wrap_socket(sock, server_side=True) as tls:
            peer = self._peers[tls.getpeercert(binary_form=True) or b""]
            for line in tls.makefile("rb"):
                if self._closed.is_set():
                    return
                self.heard.put((peer["name"], json.loads(line)))

    def _keep_telling(self, peer: Peer, certificate: bytes, context: ssl.SSLContext) -> None:
        while not self._closed.is_set():
            with suppress(OSError), self._socket(0) as sock:
                sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                # Or TCP's growing pauses would keep a peer unheard long after a partition has healed.
                sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT, 3000)
                sock.settimeout(1)
                sock.connect((peer["address"], AGENT_PORT))
                sock.settimeout(_SILENCE_SECONDS)
                with context.wrap_socket(sock) as tls:
                    if tls.getpeercert(binary_form=True) == certificate:
                        self._tell(peer["name"], tls)
            self._outboxes.pop(peer["name"], None)
            self._closed.wait(_REDIAL_SECONDS)

    def _tell(self, name: str, tls: ssl.SSLSocket) -> None:
        outbox = self._outboxes[name] = queue.Queue(_MOST_QUEUED)
        self.has_new_listener.set()
        while self._outboxes.get(name) is outbox and not self._closed.is_set():
            with suppress(queue.Empty):
                tls.sendall(outbox.get(timeout=1))


def _start(work: Any, *arguments: object) -> None:
    threading.Thread(target=work, args=arguments, daemon=True).start()
