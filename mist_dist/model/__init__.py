"""MIST and the Kernel Topic Model."""
