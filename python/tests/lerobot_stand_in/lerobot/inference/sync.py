class SyncInferenceEngine:
    """It is its own policy, whose chunks have ten actions."""

    queued = 0

    @property
    def _policy(self):
        return self

    def count_queued_actions(self):
        return self.queued

    def get_action(self, frame):
        self.queued = (self.queued - 1) % 10
        return 0
