"""Runs other people's convolutions and dense layers on frcnn's kernels, under `frcnn.patch`.

A `construct` that only chains layers is traced (`tracing`), its layers are fused and given layouts
(`planning`), and the result runs in its place (`constructs`). Whatever is in doubt raises
`Uncovered`. The cell then runs as it was written, and each of its children gets the same chance.
"""
