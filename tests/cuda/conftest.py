import os

# Those tests need a process of their own: see test_emulation.py and run_on_gpu.py.
collect_ignore = [] if "FRCNN_TEST_DEVICE" in os.environ else ["on_device"]
