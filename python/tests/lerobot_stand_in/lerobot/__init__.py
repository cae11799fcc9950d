"""A stand-in with the names of LeRobot's loop."""

import os

__version__ = os.environ.get("STAND_IN_VERSION", "0.7.1")
