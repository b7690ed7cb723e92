from . import layers as layers
from .config.fields import InputError as InputError
from .config.preparation import Preparation as Preparation
from .config.preparation import ScenePreparation as ScenePreparation
from .evaluation.scoring import evaluate as evaluate
from .exporters.publishing import export as export
from .inference.classifier import Classifier as Classifier
from .inference.loading import load as load
from .inference.opening import load_any as load_any
from .inference.segmenter import Segmenter as Segmenter
from .inference.similarity import ShapeIndex as ShapeIndex
from .models.backbone import build_backbone as build_backbone
from .report.writing import write_report as write_report
from .serving.client import Client as Client
from .tasks.building import build_model as build_model
from .training.cross_validation import cross_validate as cross_validate
from .training.dataset import load_dataset as load_dataset
from .training.entry import train as train
from .tuning.hypermodel import HyperModel as HyperModel
from .tuning.search import tune as tune

__version__: str
