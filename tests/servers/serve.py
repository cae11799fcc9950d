"""A policy server on loopback, in each protocol's real codec: `serve.py KIND FAULT LOG [CERTIFICATE KEY]`.

It prints its port (SERVER_PORT, or any), logs what each observation looks like, and commits FAULT on its third call.
"""

import asyncio
import hashlib
import json
import os
import socket
import ssl
import sys
import time

import numpy as np

kind, fault, log_path, *tls_files = sys.argv[1:]
port = int(os.environ.get("SERVER_PORT", 0))
calls = 0


def describe(value):
    if isinstance(value, dict):
        return {key: describe(inner) for key, inner in value.items()}
    if isinstance(value, np.ndarray):
        return {"shape": value.shape, "dtype": str(value.dtype), "hash": hashlib.md5(value.tobytes()).hexdigest()}
    return value


def act(observation):
    """Five actions of seven values, after 5 ms."""
    global calls
    calls += 1
    if log_path != "-":
        with open(log_path, "a") as log:
            print(json.dumps(describe(observation)), file=log)
        time.sleep(0.005)
    actions = np.arange(35, dtype=np.float32).reshape(5, 7)
    if calls != 3:
        return actions
    if fault == "die":
        os._exit(1)
    if fault == "error":
        raise RuntimeError(f"gripper jammed, key {os.environ.get('SERVER_KEY')}")
    if fault == "slow":
        time.sleep(1.5)
    return {"nan": actions * np.nan, "huge": np.zeros((1, 5_000_000), np.float32), "junk": "junk"}.get(fault, actions)


def listen():
    listener = socket.create_server(("127.0.0.1", port))
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    print(listener.getsockname()[1], flush=True)
    return listener


async def serve_openpi():
    from openpi_server.websocket_policy_server import WebsocketPolicyServer
    from websockets.asyncio.server import serve

    class Policy:
        def infer(self, observation):
            return {"actions": act(observation), "policy_timing": {"infer_ms": 0.001}}

    def authorise(connection, request):
        key = os.environ.get("SERVER_KEY")
        if key and request.headers.get("Authorization") != f"Api-Key {key}":
            return connection.respond(401, "no\n")

    context = None
    if tls_files:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(*tls_files)
    # The package's own handler, on a port that the system picks.
    handler = WebsocketPolicyServer(Policy(), host="127.0.0.1")._handler
    async with serve(handler, sock=listen(), ssl=context, compression=None, max_size=None, process_request=authorise):
        await asyncio.Future()


def serve_openvla():
    import json_numpy

    json_numpy.patch()
    import uvicorn
    from fastapi import FastAPI
    from fastapi.responses import JSONResponse

    app = FastAPI()

    @app.post("/act")
    def predict(payload: dict):
        try:
            return JSONResponse(act(payload))
        except RuntimeError:
            return "error"

    uvicorn.Server(uvicorn.Config(app, log_level="critical")).run([listen()])


def serve_gr00t():
    import msgpack_numpy
    import zmq

    replies = zmq.Context().socket(zmq.REP)
    replies.bind(f"tcp://127.0.0.1:{port or '*'}")
    print(replies.last_endpoint.decode().rpartition(":")[2], flush=True)
    modalities = {"video": (["ego"], [-1, 0]), "state": (["left_arm", "waist"], [0]), "language": (["task"], [0])}
    while True:
        request = msgpack_numpy.unpackb(replies.recv(), raw=False)
        try:
            if request.get("api_token") != os.environ.get("SERVER_KEY"):
                reply = {"error": "Unauthorized"}
            elif request["endpoint"] == "get_modality_config":
                reply = {
                    group: {"__ModalityConfig__": True, "as_json": {"modality_keys": keys, "delta_indices": history}}
                    for group, (keys, history) in modalities.items()
                }
            else:
                assert request["endpoint"] == "get_action"
                actions = act(request["data"]["observation"])
                parts = {"arm": actions[None, :, :6], "hand": actions[None, :, 6:]} if hasattr(actions, "shape") else 0
                reply = [parts, {}]
        except RuntimeError as error:
            reply = {"error": str(error)}
        replies.send(msgpack_numpy.packb(reply))


{"openpi": lambda: asyncio.run(serve_openpi()), "openvla": serve_openvla, "gr00t": serve_gr00t}[kind]()
