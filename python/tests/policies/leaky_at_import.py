"""A policy that fails to load, with keys in its error."""

from leaks import LEAKY_TEXT

raise ValueError(LEAKY_TEXT)
