"""vlaprof's openpi client beside the official one, on loopback: `python benches/client.py VLAPROF`.

It needs the packages of tests/requirements.txt and tests/requirements-openpi.txt.
"""

import subprocess
import sys
import tempfile
import time

import numpy as np
from common import ROOT, vlaprof
from openpi_client.websocket_client_policy import WebsocketClientPolicy

CALLS = 500


def official_added_ms(port: int) -> float:
    client, added_ms = WebsocketClientPolicy("127.0.0.1", port), []
    image = np.random.default_rng(7).integers(0, 256, (224, 224, 3), np.uint8)
    images = {"observation/image": image, "observation/wrist_image": image}
    observation = {**images, "observation/state": np.zeros(8, np.float32), "prompt": "pick up the red block"}
    for _ in range(CALLS):
        began = time.perf_counter()
        reply = client.infer(observation)
        added_ms.append(1000 * (time.perf_counter() - began) - reply["server_timing"]["infer_ms"])
    return float(np.median(added_ms))


def our_added_ms(port: int) -> float:
    with tempfile.TemporaryDirectory() as out:
        flags = f"--model openpi:ws://127.0.0.1:{port} --lengths 8 --samples {CALLS} --repeats 1".split()
        row = vlaprof("run", *flags, "--out", out)["summary"][0]
    return row["e2e_ms_median"] - row["server_ms_median"]


def main() -> None:
    command = [sys.executable, str(ROOT / "tests/servers/serve.py"), "openpi", "none", "-"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as server:
        try:
            assert server.stdout is not None
            port = int(server.stdout.readline())
            theirs, ours = np.median([(official_added_ms(port), our_added_ms(port)) for _ in range(5)], axis=0)
        finally:
            server.kill()
    print(f"Beyond the server's own time: official {theirs:.3f} ms, vlaprof {ours:.3f} ms, ratio {ours / theirs:.2f}")


if __name__ == "__main__":
    main()
