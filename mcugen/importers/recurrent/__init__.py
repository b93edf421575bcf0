"""Recurrent layers, for both file formats: whether a file names them, loops over a cell, or writes out every step."""
