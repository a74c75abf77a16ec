from .factors import factor_sizes as factor_sizes
from .factors import pair_loss as pair_loss
from .fitting import interpret as interpret
from .flow import Flow as Flow
from .interpretation import Interpretation as Interpretation
from .settings import Settings as Settings
