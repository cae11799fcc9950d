"""Predicts a chunk as the background thread of lerobot-rollout does, with the guidance of real-time chunking."""

from __future__ import annotations

from typing import Any, Callable, ContextManager


class GuidedPrediction:
    def __init__(self, torch: Any, policy: Any, preprocessor: Any, device: Any) -> None:
        """Switches the policy's guidance on, which must come before any compiling."""
        from lerobot.inference import ExecutionMode, prediction
        from lerobot.policies import RTCConfig
        from lerobot.processor import NormalizerProcessorStep, RelativeActionsProcessorStep

        policy.config.rtc_config = RTCConfig()
        if hasattr(policy, "init_rtc_processor"):
            policy.init_rtc_processor()
        self.policy, self.prediction, self.mode = policy, prediction, ExecutionMode.RTC_GUIDED
        self.horizon = policy.config.rtc_config.execution_horizon
        action_size = policy.config.action_feature.shape[0]
        relative = [step for step in preprocessor.steps if isinstance(step, RelativeActionsProcessorStep)]
        normalizers = [step for step in preprocessor.steps if isinstance(step, NormalizerProcessorStep)]
        zeros = torch.zeros(self.horizon, action_size, device=device)
        self.arguments = {
            "spec": policy.chunk_inference_spec(),
            "mode": self.mode,
            "canonical_action_dim": action_size,
            "model_action_dim": None,
            "device": device,
            "rtc_horizon": self.horizon,
            # The delay changes the guidance's weights, and not its work.
            "inference_delay": 1,
            # Without actions to continue, LeRobot would skip the guidance.
            "model_continuation": zeros,
            "canonical_continuation": zeros,
            "relative_step": next((step for step in relative if step.enabled), None),
            "normalizer_step": next(iter(normalizers), None),
        }

    def context(self) -> ContextManager[None]:
        """The guidance needs gradients, which torch.inference_mode would forbid."""
        return self.prediction.chunk_inference_context(self.mode)

    def predict(self, batch: dict[str, Any], postprocess: Callable[[Any], Any]) -> Any:
        """Every later call continues the first prediction, so that its output does not depend on the calls' order."""
        chunk = self.prediction.predict_chunk(self.policy, postprocess, batch, **self.arguments)
        if self.arguments["model_action_dim"] is None:
            self.arguments["model_action_dim"] = chunk.model_actions.shape[1]
            self.arguments["model_continuation"] = chunk.model_actions[-self.horizon :]
            self.arguments["canonical_continuation"] = chunk.canonical_actions[-self.horizon :]
        return chunk.canonical_actions
