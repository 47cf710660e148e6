"""What runs inside a trial, whose Python may be 3.8 and have nothing of ours installed.

So it needs only the standard library, and imports its own parts relatively: a trial finds this
folder under ``NAME``.
"""

NAME = "_grovetune_guest"
