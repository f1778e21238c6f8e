"""uvicorn's HTTP protocol, with a limit on the head of a request, which it would keep at any size."""

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

HEAD_BYTES_MAX = 64 * 2**10


class LimitedHttp(HttpToolsProtocol):
    _head_bytes = 0

    def data_received(self, data: bytes) -> None:
        reading_head = self.scope
        HttpToolsProtocol.data_received(self, data)
        # Once a head is whole, its scope belongs to a cycle.
        if self.cycle and self.cycle.scope is self.scope:
            self._head_bytes = 0
        elif self.scope is reading_head:  # A head's first piece may be mostly the body before it.
            self._head_bytes += len(data)
            if self._head_bytes > HEAD_BYTES_MAX and not self.transport.is_closing():
                self.send_400_response("The request's address and headers are too large.")
