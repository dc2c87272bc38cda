"""A fuzzing run over several backends. It yields events and prints nothing."""
