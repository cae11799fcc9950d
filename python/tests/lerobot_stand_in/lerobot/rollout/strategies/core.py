def next_interpolated_action(action):
    return action


def commit_action(engine, interpolator, send):
    send()
    return True


class RolloutStrategy:
    _handle_warmup = None
