"""`frcnn check`: whether the ops are right on this machine, and how fast they are."""
