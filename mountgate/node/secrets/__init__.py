"""Recognise a secret in a file or in output, and mask it in what is printed."""
