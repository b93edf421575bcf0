"""Compilers, ELF files and processes: the only package that starts other programs."""
