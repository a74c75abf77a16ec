from .images import draw_pairs as draw_pairs
from .images import load_digits as load_digits
from .images import load_photos as load_photos
from .settings import Settings as Settings
from .vits import load_vit as load_vit
from .vits import open_vit as open_vit
