"""Bounds a request's address and headers, which httptools would collect without end."""

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

MAX_HEAD_KB = 64


class BoundedHttp(HttpToolsProtocol):
    """They are read before any token is asked for. A body's limit is its route's."""

    _head_bytes = 0

    def data_received(self, data: bytes) -> None:
        self._head_bytes += len(data)
        super().data_received(data)
        if self._head_bytes > MAX_HEAD_KB * 1024 and not self.transport.is_closing():
            message = f"The address and headers are over the limit of {MAX_HEAD_KB} KiB."
            self.send_400_response(message)

    def on_headers_complete(self) -> None:
        self._head_bytes = 0
        super().on_headers_complete()

    def on_body(self, body: bytes) -> None:
        self._head_bytes = 0
        super().on_body(body)
