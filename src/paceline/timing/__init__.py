"""Spans and the time account, which says where a program's wall time went.

`data/` holds the measurements, and `display/` turns them into text and HTML. `account` joins the
two in the object that users get. `recording/` fills an account while a program runs, and `readers/`
makes one from another program's timing file. Only `recording/laps.py` imports NumPy.
"""
