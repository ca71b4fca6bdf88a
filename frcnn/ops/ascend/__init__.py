"""The primitives on Ascend: through frcnn's operators, or MindSpore's own without them."""
