from .classifier import Classifier as Classifier
from .findings import Findings as Findings
from .findings import examine as examine
from .items import Items as Items
from .reading import read_items as read_items
from .settings import Settings as Settings
