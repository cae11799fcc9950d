"""The parts of `scripts/check_lerobot.py`."""
