"""The built-in Python policies: a transformers vision-language model, and a LeRobot policy.

Their libraries are imported only when one is chosen.
"""

from __future__ import annotations

import contextlib
import functools
import os
from typing import Any, Callable

import vlaprof


def set_up_torch(config: dict[str, Any]) -> tuple[Any, Any, Any]:
    """torch itself, the device, and the dtype if one was asked for. It never falls back to another device."""
    import torch

    torch.set_grad_enabled(False)
    if config["threads"]:
        torch.set_num_threads(config["threads"])
    if config["device"].startswith("wgpu") or config["precision"] == "int8":
        raise ValueError("PyTorch has no wgpu device and no int8 weights here; use cpu or cuda, and f32, f16 or bf16")
    device = torch.device(config["device"])
    if device.type == "cuda" and not torch.cuda.is_available():
        raise RuntimeError("this PyTorch finds no CUDA device; check the driver and the build, or use --device cpu")
    dtypes = {"f32": torch.float32, "f16": torch.float16, "bf16": torch.bfloat16}
    return torch, device, dtypes.get(config["precision"])


def describe(torch: Any, model: Any, device: Any, library: str, is_compiled: bool) -> dict[str, Any]:
    names = {torch.float32: "f32", torch.float16: "f16", torch.bfloat16: "bf16"}
    dtypes = sorted({names.get(parameter.dtype, str(parameter.dtype)) for parameter in model.parameters()})
    return {
        "backend": f"PyTorch {torch.__version__} {'compiled' if is_compiled else 'eager'}, {library}",
        "weights": "checkpoint",
        "parameters": sum(parameter.numel() for parameter in model.parameters()),
        "device": str(device),
        "precision": "+".join(dtypes),
        "threads": torch.get_num_threads(),
        "gpu": torch.cuda.get_device_name(device) if device.type == "cuda" else None,
    }


def mark(owner: Any, method: str, stage: str) -> None:
    """Makes every call of a library's method a stage."""
    original: Callable[..., Any] = getattr(owner, method)

    @functools.wraps(original)
    def marked(*arguments: Any, **keywords: Any) -> Any:
        with vlaprof.stage(stage):
            return original(*arguments, **keywords)

    setattr(owner, method, marked)


class Transformers:
    """Greedy decoding of a fixed number of tokens. SmolVLM gets the built-in engine's inputs: one resize, no tiles."""

    def __init__(self, config: dict[str, Any]) -> None:
        self.torch, self.device, dtype = set_up_torch(config)
        import transformers

        transformers.logging.disable_progress_bar()
        self.dtype = dtype or (self.torch.float16 if self.device.type == "cuda" else self.torch.float32)
        self.processor = transformers.AutoProcessor.from_pretrained(config["location"])
        model = transformers.AutoModelForImageTextToText.from_pretrained(config["location"])
        self.model = model.to(self.device, self.dtype).eval()
        self.is_smolvlm = model.config.model_type in ("idefics3", "smolvlm")
        if hasattr(model.model, "get_image_features") and not config["compile"]:
            mark(model.model, "get_image_features", "vision")
        self.forward = self.torch.compile(self.model, dynamic=True) if config["compile"] else self.model
        note = "This model was not trained to act: its tokens are text, not actions."
        self.info = {
            **describe(self.torch, model, self.device, f"transformers {transformers.__version__}", config["compile"]),
            "revision": getattr(model.config, "_commit_hash", None),
            "notes": [note if self.is_smolvlm else "The generated tokens are timed, and not turned into actions."],
        }

    def count(self, text: str) -> int:
        return len(self.processor.tokenizer(text, add_special_tokens=False).input_ids)

    def smolvlm_inputs(self, instruction: str, frames: list[Any]) -> dict[str, Any]:
        from PIL import Image

        with vlaprof.stage("tokenize"):
            edge = "<fake_token_around_image>"
            image = f"{edge}<global-img>{'<image>' * self.processor.image_seq_len}{edge}"
            prompt = f"<|im_start|>User:{image * len(frames)}{instruction}<end_of_utterance>\nAssistant:"
            input_ids = self.processor.tokenizer(prompt, add_special_tokens=False, return_tensors="pt").input_ids
        with vlaprof.stage("image_preprocess"):
            side = self.model.config.vision_config.image_size
            images = [Image.fromarray(frame).resize((side, side), Image.Resampling.LANCZOS) for frame in frames]
            pixels = self.processor.image_processor(
                [images], do_resize=False, do_image_splitting=False, return_tensors="pt"
            )
        return {"input_ids": input_ids, "pixel_values": pixels["pixel_values"]}

    def chat_inputs(self, instruction: str, frames: list[Any]) -> dict[str, Any]:
        """Other processors take text and images in one call, so their tokenizing counts as preprocessing."""
        with vlaprof.stage("tokenize"):
            content = [*({"type": "image"} for _ in frames), {"type": "text", "text": instruction}]
            messages = [{"role": "user", "content": content}]
            prompt = self.processor.apply_chat_template(messages, add_generation_prompt=True)
        with vlaprof.stage("image_preprocess"):
            return dict(self.processor(text=prompt, images=frames, return_tensors="pt"))

    def infer(self, observation: dict[str, Any]) -> vlaprof.Reply:
        prepare = self.smolvlm_inputs if self.is_smolvlm else self.chat_inputs
        inputs = prepare(observation["instruction"], observation["images"])
        count = observation.get("action_tokens", 7)
        with self.torch.inference_mode():
            with vlaprof.stage("host_to_device"):
                on_device = {
                    name: value.to(self.device, self.dtype if value.is_floating_point() else value.dtype)
                    for name, value in inputs.items()
                }
            with vlaprof.stage("prefill"):
                output = self.forward(**on_device, use_cache=True, logits_to_keep=1)
                tokens = [output.logits[:, -1:].argmax(-1)]
            with vlaprof.stage("decode"):
                while len(tokens) < count:
                    output = self.forward(input_ids=tokens[-1], past_key_values=output.past_key_values, use_cache=True)
                    tokens.append(output.logits[:, -1:].argmax(-1))
        with vlaprof.stage("postprocess"):
            ids, generated = inputs["input_ids"][0].tolist(), self.torch.cat(tokens, 1)[0].tolist()
            text_tokens = len(ids) - ids.count(getattr(self.model.config, "image_token_id", None))
            readings = {"L_input": text_tokens, "multimodal_seq_len": len(ids), "decode_tokens": count - 1}
            return vlaprof.Reply(None, generated, ids, self.processor.tokenizer.decode(generated), readings)


class LeRobot:
    """Times `predict_action_chunk`, since `select_action` mostly pops a queue."""

    def __init__(self, config: dict[str, Any]) -> None:
        self.torch, self.device, dtype = set_up_torch(config)
        import lerobot
        from lerobot.configs.policies import PreTrainedConfig
        from lerobot.policies.factory import get_policy_class, make_pre_post_processors

        path = config["location"]
        if os.path.isdir(path):
            # A checkpoint may name its backbone and its tokenizer by a relative path.
            path = os.path.abspath(path)
            os.chdir(path)
        self.config = PreTrainedConfig.from_pretrained(path)
        self.config.device = str(self.device)
        self.policy = get_policy_class(self.config.type).from_pretrained(path, config=self.config).eval()
        self.precision: Callable[[], Any] = contextlib.nullcontext
        if dtype is self.torch.float32:
            self.policy.float()
        elif dtype is not None:
            self.precision = functools.partial(self.torch.autocast, self.device.type, dtype)
        overrides = {"device_processor": {"device": str(self.device)}}
        self.before, self.after = make_pre_post_processors(self.config, path, preprocessor_overrides=overrides)
        self.tokenizing = next((step for step in self.before.steps if hasattr(step, "input_tokenizer")), None)
        self.mark_stages(config["compile"])
        self.seed = config["seed"]
        self.cameras = list(self.config.image_features)
        state = self.config.robot_state_feature
        self.info = {
            **describe(self.torch, self.policy, self.device, f"LeRobot {lerobot.__version__}", config["compile"]),
            "family": self.config.type,
            "cameras": len(self.cameras),
            "state_size": state.shape[0] if state else 0,
        }
        if dtype not in (None, self.torch.float32):
            self.info["precision"] = f"autocast to {config['precision']}"

    def _vlaprof_prepare(self) -> None:
        """The same noise in every step and every run, so that outputs can be compared."""
        self.torch.manual_seed(self.seed)

    def mark_stages(self, is_compiled: bool) -> None:
        """Prefill is all of a prediction that is neither image preparation nor a denoising step."""
        model = getattr(self.policy, "model", None)
        backbone = getattr(model, "vlm_with_expert", getattr(model, "paligemma_with_expert", None))
        for owner, method, stage in [
            (self.policy, "prepare_images", "image_preprocess"),
            (self.policy, "_preprocess_images", "image_preprocess"),
            (backbone, "embed_image", "vision"),
            (model, "denoise_step", "decode"),
        ]:
            if hasattr(owner, method):
                if is_compiled and stage in ("vision", "decode"):
                    setattr(owner, method, self.torch.compile(getattr(owner, method)))
                mark(owner, method, stage)

    def count(self, text: str) -> int:
        if self.tokenizing is None:
            return len(text.split())
        return len(self.tokenizing.input_tokenizer(text, add_special_tokens=False).input_ids)

    def infer(self, observation: dict[str, Any]) -> vlaprof.Reply:
        for name in ("num_steps", "num_inference_steps"):
            if "denoise_steps" in observation and hasattr(self.config, name):
                setattr(self.config, name, observation["denoise_steps"])
        with self.torch.inference_mode(), self.precision():
            with vlaprof.stage("host_to_device"):
                frames = [self.torch.from_numpy(frame).to(self.device) for frame in observation["images"]]
                batch = {"observation.state": self.torch.from_numpy(observation["state"]).to(self.device)}
            with vlaprof.stage("image_preprocess"):
                batch.update({key: frame.permute(2, 0, 1).float() / 255 for key, frame in zip(self.cameras, frames)})
            with vlaprof.stage("tokenize"):
                batch = self.before({**batch, "task": observation["instruction"]})
            with vlaprof.stage("prefill"):
                self.policy.reset()
                chunk = self.policy.predict_action_chunk(batch)
            with vlaprof.stage("postprocess"):
                reply = vlaprof.Reply(self.after(chunk).float().cpu())
                if self.tokenizing is not None:
                    ids, is_text = (batch[f"observation.language.{part}"][0] for part in ("tokens", "attention_mask"))
                    reply.input_ids = ids[is_text.bool()].tolist()
                    # A prompt that fills its room exactly cannot be told from a cut one, and counts as cut.
                    is_full = len(reply.input_ids) >= self.tokenizing.max_length
                    reply.readings = {"L_input": len(ids), "truncated": float(is_full)}
        return reply
