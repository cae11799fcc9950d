"""Makes the timing and dataset fixtures, with the figures that NumPy and SciPy give for them.

pip install numpy scipy pyarrow pillow datasets && python scripts/make_table_fixtures.py
"""

import csv
import io
import json
from pathlib import Path
from typing import Any

import datasets
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from PIL import Image
from scipy import stats

FIXTURES = Path(__file__).resolve().parent.parent / "tests/fixtures"
LENGTHS, SAMPLES, REPEATS, BUDGET_MS = [16, 32, 64], 25, 3, 100
STAGES = ["tokenize_ms", "image_preprocess_ms", "host_to_device_ms", "prefill_ms", "decode_ms", "postprocess_ms"]
rng = np.random.default_rng(7)


def simulate() -> dict[str, Any]:
    """Each column as an array of [variant, sample, repeat]."""
    shape = (len(LENGTHS), SAMPLES, REPEATS)
    tokens = np.broadcast_to(np.array(LENGTHS)[:, None, None] + rng.integers(14, 17, (*shape[:2], 1)), shape)
    sizes = [0.004 * tokens, 3.0, 0.2, 20 + 0.3 * tokens, 52.0, 0.1]
    sample_effect = rng.lognormal(0, 0.04, (1, SAMPLES, 1))
    columns = {
        name: (size * sample_effect * rng.lognormal(0, 0.05, shape)).round(4) for name, size in zip(STAGES, sizes)
    }
    columns["e2e_ms"] = np.sum(list(columns.values()), axis=0).round(4)
    columns["peak_gpu_memory_mb"] = (14_000 + tokens + rng.integers(0, 4, shape)).astype(float)
    return {**columns, "L_input": tokens, "decode_tokens": np.full(shape, 6)}


def intraclass(values: Any) -> float:
    between, within = REPEATS * values.mean(1).var(ddof=1), values.var(1, ddof=1).mean()
    return float(np.clip((between - within) / (between + (REPEATS - 1) * within), 0, 1)) if values.var() else 0.0


def interval(values: Any) -> list[float]:
    return list(
        stats.bootstrap((values,), np.median, n_resamples=50_000, method="percentile", rng=rng).confidence_interval
    )


def expected_variant(columns: dict[str, Any], variant: int) -> dict[str, Any]:
    metrics = {name: columns[name][variant] for name in [*STAGES, "e2e_ms", "peak_gpu_memory_mb"]}
    metrics["tokenize_us_per_token"] = 1000 * metrics["tokenize_ms"] / columns["L_input"][variant]
    metrics["decode_tokens_per_sec"] = 6000 / metrics["decode_ms"]
    metrics["action_chunks_per_sec"] = 1000 / metrics["e2e_ms"]
    exact, intervals = {"L_input": np.median(columns["L_input"][variant, :, 0])}, {}
    for name, values in metrics.items():
        exact[f"{name}_mean"] = values.mean(1).mean()
        for statistic, share in [("median", 0.5), ("p95", 0.95), ("p99", 0.99)]:
            exact[f"{name}_{statistic}"] = np.median(np.quantile(values, share, axis=1))
    for name in ["e2e_ms", "prefill_ms", "peak_gpu_memory_mb"]:
        own, reference = np.median(columns[name][[variant, 0]], axis=2)
        exact[f"delta_{name}"] = np.median(own - reference)
        exact[f"delta_{name}_percent"] = 100 * exact[f"delta_{name}"] / np.median(reference)
        intervals[f"delta_{name}"], intervals[f"{name}_median"] = interval(own - reference), interval(own)
        intervals[f"{name}_p95"] = interval(np.quantile(metrics[name], 0.95, axis=1))
    latencies = metrics["e2e_ms"]
    missed = (latencies > BUDGET_MS).astype(float)
    ranks = stats.rankdata(latencies).reshape(latencies.shape)
    design_effect = 1 + (REPEATS - 1) * max(intraclass(ranks), intraclass(missed))
    misses, steps = missed.sum() / design_effect, missed.size / design_effect
    exact.update({f"e2e_ms_pooled_p{share}": np.percentile(latencies, share) for share in (50, 95, 99)})
    exact["deadline_misses"], exact["e2e_ms_max"] = missed.sum(), latencies.max()
    exact["miss_rate_low"] = stats.beta.ppf(0.05 / len(LENGTHS), misses, steps - misses + 1) if misses else 0
    exact["miss_rate_high"] = stats.beta.ppf(0.95, misses + 1, steps - misses)
    return {"exact": exact, "intervals": intervals}


def expected_slope(columns: dict[str, Any], name: str) -> dict[str, Any]:
    x, y = np.median(columns["L_input"], axis=2), np.median(columns[name], axis=2)
    fit = stats.linregress(x.ravel(), y.ravel())
    picks = rng.integers(0, SAMPLES, (20_000, SAMPLES))
    low, high = np.quantile(
        [np.polyfit(x[:, pick].ravel(), y[:, pick].ravel(), 1)[0] for pick in picks], [0.025, 0.975]
    )
    exact = {"per_token": fit.slope, "per_100_tokens": 100 * fit.slope, "intercept": fit.intercept, "r2": fit.rvalue**2}
    return {"metric": f"{name}_median", "exact": {**exact, "n": x.size}, "interval": [low, high]}


def make_statistics(folder: Path) -> None:
    columns = simulate()
    rows = [
        {"variant_id": f"L{LENGTHS[index[0]]:03}", "target_L_instr": LENGTHS[index[0]], "sample_id": index[1]}
        | {name: values[index].item() for name, values in columns.items()}
        for index in np.ndindex(columns["e2e_ms"].shape)
    ]
    with open(folder / "steps.csv", "w") as file:
        writer = csv.DictWriter(file, list(rows[0]), lineterminator="\n")
        writer.writeheader()
        writer.writerows(rows)
    logged_at = pa.array(range(len(rows)), pa.timestamp("ms", "UTC"))
    pq.write_table(pa.Table.from_pylist(rows).add_column(0, "logged_at", logged_at), folder / "steps.parquet")
    expected = {
        "variants": [expected_variant(columns, variant) for variant in range(len(LENGTHS))],
        "slopes": [expected_slope(columns, name) for name in ["prefill_ms", "e2e_ms", "peak_gpu_memory_mb"]],
    }
    (folder / "expected.json").write_text(json.dumps(expected) + "\n")


def picture(level: int) -> dict[str, Any]:
    file = io.BytesIO()
    Image.new("RGB", (8, 6), (level, 0, 255 - level)).save(file, "PNG")
    return {"bytes": file.getvalue(), "path": None}


def make_dataset_v2(folder: Path) -> None:
    """Two episodes of three frames, with stored images. A frame's red level is 100 x episode + 10 x frame.

    Its depth map and its two-dimensional feature are there to be left alone.
    """
    for name in ("meta", "data/chunk-000"):
        (folder / name).mkdir(parents=True, exist_ok=True)
    features = {
        "depth": {"dtype": "image", "shape": [3, 6, 8], "info": {"is_depth_map": True}},
        "image": {"dtype": "image", "shape": [3, 6, 8]},
        "state": {"dtype": "float32", "shape": [2]},
        "touch": {"dtype": "float32", "shape": [2, 2]},
    }
    data_path = "data/chunk-{episode_chunk:03d}/episode_{episode_index:06d}.parquet"
    info = {"codebase_version": "v2.1", "fps": 10, "chunks_size": 1000, "features": features, "data_path": data_path}
    (folder / "meta/info.json").write_text(json.dumps(info) + "\n")
    tasks = ["open the door", "wipe the desk"]
    listings: dict[str, list[Any]] = {
        "tasks": [{"task_index": index, "task": task} for index, task in enumerate(tasks)],
        "episodes": [{"episode_index": index, "length": 3} for index in range(2)],
    }
    for name, records in listings.items():
        (folder / f"meta/{name}.jsonl").write_text("".join(json.dumps(record) + "\n" for record in records))
    picture_type = pa.struct([("bytes", pa.binary()), ("path", pa.string())])
    for episode in range(2):
        table = {
            "image": pa.array([picture(100 * episode + 10 * frame) for frame in range(3)], picture_type),
            "state": pa.array([[episode, frame] for frame in range(3)], pa.list_(pa.float32(), 2)),
            "depth": pa.array([picture(255)] * 3, picture_type),
            "touch": pa.array([[[0, 1], [2, 3]]] * 3, datasets.Array2D((2, 2), "float32")()),
            "timestamp": [0.0, 0.1, 0.2],
            "frame_index": [0, 1, 2],
            "episode_index": [episode] * 3,
            "task_index": [episode] * 3,
        }
        pq.write_table(pa.table(table), folder / data_path.format(episode_chunk=0, episode_index=episode))


if __name__ == "__main__":
    make_statistics(FIXTURES / "statistics")
    make_dataset_v2(FIXTURES / "lerobot-dataset-v2")
