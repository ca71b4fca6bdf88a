"""Scoring detections with pycocotools. Only `frcnn.evaluation.running` needs MindSpore."""
