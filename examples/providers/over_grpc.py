"""loopsim does not speak gRPC, so this call is refused by name."""

import grpc

channel = grpc.secure_channel("api.x.invalid:443", grpc.ssl_channel_credentials())
complete = channel.unary_unary("/xai_api.Chat/GetCompletion")


def run(task):
    return complete(task.encode())
