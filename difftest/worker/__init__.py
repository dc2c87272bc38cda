"""What runs beside the converter. It needs only the standard library and NumPy."""
