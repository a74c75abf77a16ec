from .progress import counted as counted
from .progress import notify as notify
