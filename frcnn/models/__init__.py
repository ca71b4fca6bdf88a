"""Faster R-CNN and its weights."""

from frcnn.models.config import ModelConfig

__all__ = ["ModelConfig"]
