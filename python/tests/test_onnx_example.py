"""examples/onnx_policy.py, on a tiny model."""

import onnx
from PIL import Image
from support import REPOSITORY, model, refusal, run_json

# Two actions: the state plus the frames' mean, and twice that.
MODEL = """
<ir_version: 8, opset_import: ["" : 17]>
policy (float[1, N, 3, H, W] images, float[1, 2] state) => (float[2, 2] actions) {
    mean = ReduceMean <keepdims = 0> (images)
    first = Add (state, mean)
    second = Add (first, first)
    actions = Concat <axis = 0> (first, second)
}"""


def test_an_onnx_model_runs_on_the_provider_that_was_asked_for(monkeypatch):
    onnx.save(onnx.parser.parse_model(MODEL), "policy.onnx")
    Image.new("RGB", (8, 6), "white").save("white.png")
    monkeypatch.setenv("ONNX_MODEL", "policy.onnx")
    monkeypatch.setenv("ORT_DISABLE_TELEMETRY", "1")
    act = f"act {model(REPOSITORY / 'examples/onnx_policy.py')} --state=0.5,-2"

    assert run_json(f"{act} --image white.png")["actions"] == [[1.5, -1], [3, -2]]
    monkeypatch.setenv("ONNX_PROVIDER", "TensorrtExecutionProvider")
    assert "TensorrtExecutionProvider" in refusal(act)
