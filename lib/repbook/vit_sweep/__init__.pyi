from .answers import right_answers as right_answers
from .answers import score_images as score_images
from .attention import rollout as rollout
from .budgets import count_flops as count_flops
from .budgets import for_flops as for_flops
from .budgets import for_steps as for_steps
from .patches import whitening as whitening
from .settings import Settings as Settings
