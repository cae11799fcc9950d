import time
import types


class ChunkRuntime:
    """Each request gives ten actions."""

    popped = -1

    def pop(self):
        self.popped += 1
        return 0, types.SimpleNamespace(request_id=self.popped // 10, capture_time=time.monotonic() - 5)
