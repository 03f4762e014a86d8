"""Each SLO's events and bad events over a period, from whichever series Prometheus kept.

A month of minutes is too much to fetch for a fleet. So history is read in half-hour cells, and then minute
by minute only in the cells where that can change an answer.
"""
