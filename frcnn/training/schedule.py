"""The run's length, and the learning rate at each step."""

import math

from frcnn.config import TrainConfig


def total_steps(config: TrainConfig, pictures: int, ranks: int = 1) -> int:
    return config.steps or math.ceil(config.epochs * pictures / (config.batch_size * ranks))


def learning_rate(config: TrainConfig, step: int, steps: int) -> float:
    """For step 0 to `steps` - 1: a linear warm-up from zero, then the decay."""
    warmup = min(config.warmup_steps, round(config.warmup_fraction * steps))
    ramp = min(1.0, (step + 1) / max(1, warmup))
    if config.schedule == "linear":
        left = steps - round(min(config.decay_at, default=0) * steps)
        return config.learning_rate * min(ramp, (steps - step) / max(1, left))
    decays = sum(step >= max(1, round(fraction * steps)) for fraction in config.decay_at)
    return config.learning_rate * ramp * config.decay_factor**decays
