"""Training: `loop.train` runs it, `step.Trainer` takes one step, `folder` keeps the files."""
