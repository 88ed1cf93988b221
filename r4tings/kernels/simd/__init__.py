"""Turning a measure's formula into SIMD machine code."""
