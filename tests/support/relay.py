"""A TCP relay to a test's own server, through which a test makes the network and the server misbehave."""

import contextlib
import socket
import threading

METHODS = (b"GET ", b"POST ", b"PUT ", b"DELETE ", b"HEAD ")


class Relay:
    def __init__(self, server_port, port=0):
        self.server_port = server_port
        self.listener = socket.create_server(("127.0.0.1", port))
        self.port = self.listener.getsockname()[1]
        self.links = []
        self.hanging = False
        self.status, self.refused = None, 0

    def __enter__(self):
        threading.Thread(target=self.accept, daemon=True).start()
        return self

    def __exit__(self, *_):
        self.listener.shutdown(socket.SHUT_RDWR)
        self.listener.close()
        self.cut()

    def accept(self):
        with contextlib.suppress(OSError):
            while client := self.listener.accept()[0]:
                try:
                    self.links.append(Link(self, client, socket.create_connection(("127.0.0.1", self.server_port))))
                except OSError:
                    client.close()

    def cut(self):
        """Closes every connection."""
        for link in list(self.links):
            link.close()

    def hold(self):
        """From now on the server gets nothing more over the connections that there are, not even their end."""
        for link in list(self.links):
            link.open.clear()

    def held(self):
        """Whether a request is being held."""
        return any(link.waiting for link in list(self.links))

    def release(self):
        """The server gets what was held, late."""
        self.hanging = False
        for link in list(self.links):
            link.open.set()

    def hang(self):
        """Like `hold`, for new connections too."""
        self.hanging = True
        self.hold()


class Link:
    def __init__(self, relay, client, server):
        self.relay, self.client, self.server = relay, client, server
        self.open, self.waiting = threading.Event(), False
        if not relay.hanging:
            self.open.set()
        for end in client, server:
            end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.threads = [threading.Thread(target=work, daemon=True) for work in (self.ask, self.answer)]
        for thread in self.threads:
            thread.start()

    def ask(self):
        with contextlib.suppress(OSError):
            while data := self.client.recv(1 << 20):
                if (status := self.relay.status) and data.startswith(METHODS):
                    return self.refuse(status)
                self.waiting = not self.open.is_set()
                self.open.wait()
                self.server.sendall(data)
                self.waiting = False
        self.open.wait()
        with contextlib.suppress(OSError):
            self.server.shutdown(socket.SHUT_WR)

    def answer(self):
        with contextlib.suppress(OSError):
            while data := self.server.recv(1 << 20):
                with contextlib.suppress(OSError):
                    self.client.sendall(data)
        self.close()
        self.threads[0].join()
        self.client.close()
        self.server.close()
        with contextlib.suppress(ValueError):
            self.relay.links.remove(self)

    def refuse(self, status):
        self.relay.refused += 1
        self.client.sendall(f"HTTP/1.1 {status} No\r\nContent-Length: 0\r\nConnection: close\r\n\r\n".encode())
        while self.client.recv(1 << 20):
            pass
        self.close()

    def close(self):
        for end in self.client, self.server:
            with contextlib.suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)
        self.open.set()
