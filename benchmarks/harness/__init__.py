"""What the op benchmarks share. A bench_<stem>.py lists its cases and its contenders."""
