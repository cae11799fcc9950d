"""Times a LeRobot policy. Each call is the first of an episode, so it always predicts and never pops a queue."""

from __future__ import annotations

import contextlib
import functools
from typing import Any

import vlaprof

from ._adapters import confirm_compiled, describe, mark, set_up_torch
from ._lerobot_inputs import STATE, Inputs
from ._lerobot_loading import load_config, load_policy, load_processors
from ._lerobot_rollout import Rollout, apply_before_loading, compile_policy
from ._lerobot_rtc import GuidedPrediction
from ._lerobot_types import locate, policy_type


def choose_precision(torch: Any, config: Any, asked: Any) -> Any:
    """Edits the config for `--precision`, and returns the type that products are autocast to, if any."""
    if asked is torch.float32 and getattr(config, "dtype", None) is not None:
        config.dtype = "float32" if isinstance(config.dtype, str) else torch.float32
    if config.type == "groot":
        # Its own autocast overrides any around it.
        if asked is torch.float16:
            raise ValueError("GR00T runs in bf16 or f32 only; change --precision")
        config.use_bf16 = config.use_bf16 if asked is None else asked is torch.bfloat16
        return torch.bfloat16 if config.use_bf16 else None
    return None if asked is torch.float32 else asked


class LeRobot:
    def __init__(self, settings: dict[str, Any]) -> None:
        self.torch, self.device, dtype = set_up_torch(settings)
        import lerobot

        location, self.seed = settings["location"], settings["seed"]
        self.config = load_config(location, str(self.device))
        self.kind = policy_type(self.config)
        if dtype is not None and self.kind.has_own_precision:
            raise ValueError(f"LeRobot's {self.config.type} may set its own precision as it runs; drop --precision")
        self.autocast_type = choose_precision(self.torch, self.config, dtype)
        self.is_compiled = settings["compile"]
        saves_compile = apply_before_loading(self.torch, self.config, self.is_compiled)
        self.policy, unloaded = load_policy(self.config, location)
        # An unknown type may take its frozen parts from another checkpoint.
        if unloaded and self.kind.is_known:
            raise ValueError(
                f"the checkpoint lacks {len(unloaded)} of the policy's weights, such as {unloaded[0]}, which would "
                "stay random; use the LeRobot version that saved it, or download it again"
            )
        self.policy.to(self.device).eval()
        if dtype is self.torch.float32:
            self.policy.float()
        self.before, self.after, rename_map = load_processors(self.config, location)
        self.tokenizing = next((step for step in self.before.steps if hasattr(step, "input_tokenizer")), None)
        self.inputs = Inputs(self.config, self.kind, self.before, rename_map)
        if settings.get("cameras") is not None:
            self.inputs.check_camera_count(settings["cameras"])
        self.set_denoise_steps(settings.get("denoise_steps"))

        # Before compiling, which hides the signature that tells of RTC.
        rollout = Rollout(self.policy, self.kind, settings, saves_compile)
        self.guided = GuidedPrediction(self.torch, self.policy, self.before, self.device) if rollout.is_guided else None
        if self.is_compiled:
            compile_policy(self.torch, self.policy)
        # A mark inside compiled code would break its graph, and so change what is timed.
        self.is_split = self.kind.decoder is not None and not self.is_compiled
        self.open_stage, self.passes = contextlib.ExitStack(), 0
        self.mark_stages()

        is_compiled = self.is_compiled if self.is_compiled or self.kind.is_known else None
        self.info = {
            **describe(self.torch, self.policy, self.device, f"LeRobot {lerobot.__version__}", is_compiled),
            **self.inputs.describe(),
            "family": self.config.type,
            "denoise_steps": self.denoise_steps(),
            "notes": self.notes(unloaded, saves_compile),
            "lerobot": rollout.describe(),
            "takes_no_text": self.kind.takes_no_text,
        }
        if self.kind.has_own_precision:
            self.info["precision"] += " weights"
        elif self.autocast_type is not None:
            self.info["precision"] = f"autocast to {'f16' if self.autocast_type is self.torch.float16 else 'bf16'}"
        elif self.uses_tf32():
            self.info["precision"] = self.info["precision"].replace("f32", "f32 with TF32")
        if unloaded:
            self.info["weights"] = None

    def uses_tf32(self) -> bool:
        is_allowed = self.device.type == "cuda" and self.torch.backends.cuda.matmul.allow_tf32
        return is_allowed and self.torch.cuda.get_device_capability(self.device)[0] >= 8

    def notes(self, unloaded: list[str], saves_compile: bool) -> list[str]:
        notes = ["The calls include the guidance of real-time chunking."] if self.guided else []
        if saves_compile and not self.is_compiled:
            notes.append(
                "The checkpoint has compile_model, which lerobot-rollout ignores, so it ran eager. LeRobot's server "
                "obeys it; --compile times a compiled policy."
            )
        if not self.kind.is_known:
            notes.append(
                f"vlaprof does not know the stages of LeRobot's {self.config.type}. Each call is the first of an "
                "episode, and parts of the policy may compile themselves."
            )
        if unloaded:
            notes.append(f"The checkpoint lacks {len(unloaded)} of the policy's weights, such as {unloaded[0]}.")
        if self.inputs.other_shapes:
            notes.append(f"The policy is given zeros for {', '.join(self.inputs.other_shapes)}.")
        return notes

    def denoise_steps(self) -> int | None:
        return getattr(*locate(self.policy, self.kind.denoise_steps)) if self.kind.denoise_steps else None

    def set_denoise_steps(self, count: int | None) -> None:
        if count is None:
            return
        if self.kind.denoise_steps is None:
            reason = "has no denoising steps" if self.kind.is_known else "has no step count that vlaprof knows of"
            raise ValueError(f"LeRobot's {self.config.type} {reason}; drop --denoise-steps")
        if self.kind.most_steps and count > (most := getattr(*locate(self.policy, self.kind.most_steps))):
            raise ValueError(f"this policy's noise schedule has {most} steps; lower --denoise-steps from {count}")
        setattr(*locate(self.policy, self.kind.denoise_steps), count)

    def mark_stages(self) -> None:
        if self.tokenizing is not None and hasattr(self.tokenizing, "observation"):
            mark(self.tokenizing, "observation", "tokenize")
        if not self.is_split or self.kind.decoder is None:
            return
        for path, stage in [(self.kind.image_preprocess, "image_preprocess"), (self.kind.vision, "vision")]:
            if path is not None:
                mark(*locate(self.policy, path), stage)
        owner, method = locate(self.policy, self.kind.decoder)
        original = getattr(owner, method)

        @functools.wraps(original)
        def counted(*arguments: Any, **keywords: Any) -> Any:
            # Decode lasts to the end of the prediction, so that the sampler's work between passes is in it.
            if self.passes == self.kind.prefill_passes:
                self.open_stage.close()
                self.open_stage.enter_context(vlaprof.stage("decode"))
            self.passes += 1
            return original(*arguments, **keywords)

        setattr(owner, method, counted)

    def count(self, text: str) -> int:
        if self.tokenizing is None:
            return len(text.split())
        return len(self.tokenizing.input_tokenizer(text, add_special_tokens=False).input_ids)

    def cuts(self, instruction: str, state: list[float]) -> bool:
        """Its own steps up to the tokenizer make the prompt, which for pi0.5 holds the state."""
        if self.tokenizing is None or self.config.type not in ("smolvla", "pi0", "pi05", "pi0_fast"):
            return False
        batch = self.before({STATE: self.torch.tensor([state], device=self.device), "task": instruction})
        return int(batch["observation.language.attention_mask"].sum()) >= self.tokenizing.max_length

    def _vlaprof_prepare(self, observation: dict[str, Any]) -> None:
        self.inputs.fit(observation)
        self.set_denoise_steps(observation.get("denoise_steps"))
        for part in (self.policy, self.before, self.after):
            part.reset()
        self.passes = 0
        # The same noise in every step and every run, so that outputs can be compared.
        self.torch.manual_seed(self.seed)

    def _vlaprof_confirm(self) -> None:
        """The labels were given before any step, so each step is held against them."""
        if self.is_compiled:
            confirm_compiled()
        steps = self.denoise_steps()
        if self.is_split and steps is not None and self.passes != steps * self.kind.passes_per_step:
            raise RuntimeError(
                f"the policy made {self.passes} passes for {steps} denoising steps, so its label would be wrong; "
                "use LeRobot 0.6.1 or 0.7.1, or a python:FILE policy"
            )

    def batch(self, observation: dict[str, Any]) -> dict[str, Any]:
        torch = self.torch
        with vlaprof.stage("host_to_device"):
            frames = [torch.from_numpy(frame).to(self.device) for frame in observation["images"]]
            batch = {key: torch.zeros(1, *shape, device=self.device) for key, shape in self.inputs.other_shapes.items()}
            if self.inputs.state_size:
                batch[STATE] = torch.from_numpy(observation["state"]).to(self.device)[None]
        with vlaprof.stage("image_preprocess"):
            # Contiguous as in LeRobot's loop: a convolution's speed depends on the layout.
            for key, frame in zip(self.inputs.cameras, frames):
                batch[key] = (frame.float() / 255).permute(2, 0, 1).contiguous()[None]
            return self.before({**batch, "task": observation["instruction"], "robot_type": ""})

    def predict(self, batch: dict[str, Any]) -> Any:
        """The chunk, as [1, actions, size]."""
        if not self.kind.acts_by_selecting:
            chunk = self.policy.predict_action_chunk(batch)
            return chunk["action"] if isinstance(chunk, dict) else chunk
        first = self.policy.select_action(batch)
        return self.torch.stack([first, *getattr(self.policy, "_queues", {}).get("action", [])], dim=1)

    def postprocess(self, chunk: Any) -> Any:
        self.open_stage.close()
        self.open_stage.enter_context(vlaprof.stage("postprocess"))
        return self.after(chunk)

    def infer(self, observation: dict[str, Any]) -> vlaprof.Reply:
        autocast = self.torch.autocast(self.device.type, self.autocast_type, enabled=self.autocast_type is not None)
        with self.guided.context() if self.guided else self.torch.inference_mode(), autocast:
            batch = self.batch(observation)
            ids, is_text = (batch.get(f"observation.language.{part}") for part in ("tokens", "attention_mask"))
            with self.open_stage:
                self.open_stage.enter_context(vlaprof.stage("prefill" if self.is_split else "predict"))
                if self.guided:
                    actions = self.guided.predict(batch, self.postprocess)
                else:
                    actions = self.postprocess(self.predict(batch))
                reply = vlaprof.Reply(actions.float().cpu())
                if self.is_split:
                    reply.readings["decode_passes"] = self.passes - self.kind.prefill_passes
                if self.tokenizing is not None and ids is not None and is_text is not None:
                    reply.input_ids = ids[0][is_text[0].bool()].tolist()
                    # A prompt that fills its room exactly cannot be told from a cut one, and counts as cut.
                    is_full = len(reply.input_ids) >= self.tokenizing.max_length
                    reply.readings.update(L_input=len(ids[0]), truncated=float(is_full))
        return reply
