"""Kernels in AKG's hybrid DSL, which looks like Python and is compiled for each input shape.

A kernel can call nothing but the DSL's own names, which no module defines. Where a NaN matters,
mind that AKG takes `<=` for `not >`, and moves a constant argument of `min` or `max` to the right.
"""
