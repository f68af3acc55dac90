"""The TripPy tracker (Heck et al. 2020): an encoder with a gate per slot and three copy mechanisms."""
