"""One TCP connection. It has no thread, which would cost a health check more than all the rest."""

import selectors
import socket

from .protocol import MAX_PACKET, Answer

_HTTP_HEAD = b"HTTP/1.0 200 OK\r\nContent-Type: application/json\r\n\r\n"


class Conversation:
    """Answers line by line, and reads on only when an answer is out."""

    def __init__(self, name: str, selector: selectors.BaseSelector, listener: socket.socket) -> None:
        self._name, self._selector = name, selector
        self._socket, self._peer = listener.accept()
        self._unread, self._unsent = b"", memoryview(b"")
        self._http_request: bytes | None = None
        self._is_over = False
        self._socket.setblocking(False)
        self._awaited = selector.register(self._socket, selectors.EVENT_READ, self._go_on).events

    def _go_on(self, _: socket.socket) -> None:
        try:
            if not self._unsent:
                received = self._socket.recv(MAX_PACKET)
                self._is_over = not received
                self._unread += received
            self._answer()
        except BlockingIOError:
            pass
        except (OSError, ValueError):
            self._is_over, self._unsent = True, memoryview(b"")
        if self._is_over and not self._unsent:
            self._selector.unregister(self._socket)
            self._socket.close()
        elif (awaited := selectors.EVENT_WRITE if self._unsent else selectors.EVENT_READ) != self._awaited:
            self._awaited = self._selector.modify(self._socket, awaited, self._go_on).events

    def _answer(self) -> None:
        while self._unsent or b"\n" in self._unread or (self._is_over and self._unread):
            if not self._unsent:
                line, _, self._unread = self._unread.partition(b"\n")
                self._unsent = memoryview(self._reply_to(line))
            if self._unsent:
                self._unsent = self._unsent[self._socket.send(self._unsent) :]

    def _reply_to(self, line: bytes) -> bytes:
        if self._http_request is None:
            if not line.startswith(b"GET "):
                return bytes(int(line[5:])) if line.startswith(b"send ") else self._echo(line)
            self._http_request = line
        # Closing with unread headers would reset the connection.
        if line.strip():
            return b""
        self._is_over, self._unread = True, b""
        return _HTTP_HEAD + self._echo(self._http_request)

    def _echo(self, line: bytes) -> bytes:
        address, port = self._socket.getsockname()[:2]
        return Answer(self._name, self._peer[0], self._peer[1], address, port, line.decode("latin-1").rstrip()).encode()
