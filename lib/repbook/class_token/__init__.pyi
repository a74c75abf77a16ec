from .digits import load_digits as load_digits
from .networks import load_vit as load_vit
from .settings import Settings as Settings
from .vits import draw_pairs as draw_pairs
from .vits import open_vit as open_vit
