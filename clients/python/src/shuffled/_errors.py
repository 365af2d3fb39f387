import grpc


class Error(Exception):
    """A node has refused the client, or none could be reached, or the client is closed.

    `code` is the gRPC status code, as api/shuffled/v1/exchange.proto explains them.
    """

    def __init__(self, message: str, code: grpc.StatusCode = grpc.StatusCode.UNKNOWN) -> None:
        super().__init__(message)
        self.code = code
