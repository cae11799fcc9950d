"""A policy server on loopback, in each protocol's real codec: `serve.py KIND FAULT LOG [CERTIFICATE KEY]`.

It prints its port (SERVER_PORT, or any), logs what each observation looks like, and commits FAULT on its third call.
SERVER_FORM names a version that checks its observations as upstream does, and SERVER_DELAY_S is the time of a call.
"""

import asyncio
import hashlib
import io
import json
import os
import socket
import ssl
import sys
import time

import numpy as np

kind, fault, log_path, *tls_files = sys.argv[1:]
port = int(os.environ.get("SERVER_PORT", 0))
form, delay_s = os.environ.get("SERVER_FORM"), float(os.environ.get("SERVER_DELAY_S", 0.005))
calls = 0


def describe(value):
    if isinstance(value, dict):
        return {key: describe(inner) for key, inner in value.items()}
    if isinstance(value, np.ndarray):
        return {"shape": value.shape, "dtype": str(value.dtype), "hash": hashlib.md5(value.tobytes()).hexdigest()}
    return value


def act(observation):
    """Five actions of seven values."""
    global calls
    calls += 1
    if log_path != "-":
        with open(log_path, "a") as log:
            print(json.dumps(describe(observation)), file=log)
        time.sleep(delay_s)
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
            if form == "aloha":
                observation = {"state": observation["state"], "images": observation["images"]}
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


async def serve_like_openpi():
    """Other servers on openpi's protocol: the forms `sglang`, `vllm` and `vllm-parts`."""
    from openpi_client import msgpack_numpy
    from websockets.asyncio.server import serve

    def reply_to(observation):
        try:
            actions = act(observation)
        except RuntimeError as error:
            return {"type": "error", "message": str(error)}
        parts = {"arm": actions[None, :, :6], "hand": actions[None, :, 6:]}
        return {"sglang": {"actions": actions.tolist()}, "vllm": actions, "vllm-parts": parts}[form]

    async def handler(connection):
        inputs = {"image_keys": ["base", "left", "right"], "image_size": [48, 64], "state_dim": 32}
        await connection.send(msgpack_numpy.packb({"input": inputs} if form == "sglang" else {}))
        async for request in connection:
            await connection.send(msgpack_numpy.packb(reply_to(msgpack_numpy.unpackb(request))))

    async with serve(handler, sock=listen(), compression=None, max_size=None):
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
            if form == "oft":
                assert payload["state"].shape == (8,) and payload["full_image"].shape == (224, 224, 3)
                assert len([key for key in payload if "wrist" in key]) == 1
                return JSONResponse(list(act(payload)))
            assert payload["image"].ndim == 3
            return JSONResponse(act(payload))
        except (RuntimeError, KeyError, AssertionError):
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


def serve_gr00t_for_so101():
    """The forms `n1.5`, `n1.6` and `n2`, and `sim` for N1.6 under its simulator wrapper."""
    import msgpack
    import zmq
    from PIL import Image

    last_task, is_ready = None, not os.environ.get("SERVER_NEEDS_WARMUP")

    def from_wire(entries):
        if "__ndarray_jpeg__" in entries and form == "n2":
            frames = [np.asarray(Image.open(io.BytesIO(file))) for file in entries["as_jpeg"]]
            return np.stack(frames).reshape(entries["jpeg_shape"])
        return np.load(io.BytesIO(entries["as_npy"])) if "__ndarray_class__" in entries else entries

    def to_wire(array):
        file = io.BytesIO()
        np.save(file, array)
        return {"__ndarray_class__": True, "as_npy": file.getvalue()}

    def modality(group, keys):
        prefix = f"{group}." if form == "n1.5" and group != "language" else ""
        config = {"modality_keys": [prefix + key for key in keys], "delta_indices": [0]}
        if form == "n2":
            return {**config, "delta_indices": [-4, -3, -2, -1, 0] if group == "video" else [0]}
        return {"__ModalityConfig_class__": True, "as_json": json.dumps(config) if form == "n1.5" else config}

    def get_action(data):
        nonlocal last_task
        flat = data if form == "n1.5" else data["observation"]
        if form in ("n1.6", "n2"):
            groups = {f"{group}.{key}": value for group in ("video", "state") for key, value in flat[group].items()}
            flat = {**groups, "task": flat["language"]["task"][0]}
        assert "video.front" in flat, "Video key 'video.front' must be in observation"
        assert isinstance(flat["task"][0], str) and flat["video.wrist"].dtype == np.uint8
        batch = () if form == "n1.5" else (1,)
        shapes = (flat["state.single_arm"].shape, flat["state.gripper"].shape)
        assert shapes == ((*batch, 1, 5), (*batch, 1, 1)), "boolean index did not match indexed array"
        if form == "n2" and flat["task"] != last_task:
            last_task = flat["task"]
            time.sleep(float(os.environ.get("SERVER_TEXT_S", 0)))
        actions = act(flat).reshape(*batch, 5, 7)
        parts = {"single_arm": np.asfortranarray(actions[..., :6]), "gripper": actions[..., 6:]}
        info = {"_rpc_timing": {"server_processing_ms": 1000 * delay_s}} if form == "n2" else {}
        return parts if form == "n1.5" else [parts, info]

    replies = zmq.Context().socket(zmq.REP)
    print(replies.bind_to_random_port("tcp://127.0.0.1"), flush=True)
    keys = {"video": ["front", "wrist"], "state": ["single_arm", "gripper"], "language": ["task"]}
    while True:
        request = msgpack.unpackb(replies.recv(), object_hook=from_wire)
        try:
            if request["endpoint"] == "get_modality_config":
                reply = {group: modality(group, names) for group, names in keys.items()}
            else:
                is_ready |= request["endpoint"] == "warmup"
                assert is_ready, "policy server requires an explicit real-observation warmup before serving actions"
                reply = get_action(request["data"])
        except Exception as error:
            reply = {"error": str(error)}
        replies.send(msgpack.packb(reply, default=to_wire))


def serve_json():
    """What examples/http_policy.py talks to."""
    import base64

    import uvicorn
    from fastapi import FastAPI
    from PIL import Image

    app = FastAPI()

    @app.post("/act")
    def predict(payload: dict):
        frames = [np.asarray(Image.open(io.BytesIO(base64.b64decode(text)))) for text in payload["images"]]
        return {"actions": act({**payload, "images": np.stack(frames)}).tolist()}

    uvicorn.Server(uvicorn.Config(app, log_level="critical")).run([listen()])


{
    "openpi": lambda: asyncio.run(serve_like_openpi() if form in ("sglang", "vllm", "vllm-parts") else serve_openpi()),
    "openvla": serve_openvla,
    "gr00t": serve_gr00t_for_so101 if form else serve_gr00t,
    "json": serve_json,
}[kind]()
