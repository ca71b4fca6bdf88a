"""Kernels in AKG's hybrid DSL, which looks like Python and is compiled for each input shape.

A kernel can call nothing but the DSL's own names, which no module defines. AKG may swap the
arguments of `min` and `max`, and takes `<=` for `not >`, so wherever a NaN matters the kernels
choose by `<`, `>` or `isnan`.
"""
