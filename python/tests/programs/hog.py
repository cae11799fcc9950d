"""Keeps a core busy until it is killed."""

print("busy", flush=True)
while True:
    pass
