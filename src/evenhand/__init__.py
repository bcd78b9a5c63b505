"""Debiased and fair recommendation. Names load on first use, so that importing this is instant."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__version__ = "0.1.0"

if TYPE_CHECKING:
    from evenhand.biases.auditing import Audit as Audit
    from evenhand.biases.auditing import audit as audit
    from evenhand.cluster.session import on_cluster as on_cluster
    from evenhand.data.log import Log as Log
    from evenhand.data.splits import split as split
    from evenhand.errors import DataWarning as DataWarning
    from evenhand.errors import InputError as InputError
    from evenhand.evaluation.evaluating import evaluate as evaluate
    from evenhand.evaluation.results import Evaluation as Evaluation
    from evenhand.experiments.loop import feedback_loop as feedback_loop
    from evenhand.io.reading import read as read
    from evenhand.kernels.graph.node2vec import node2vec as node2vec
    from evenhand.methods.exporting import export as export
    from evenhand.methods.factor.autodebias import AutoDebias as AutoDebias
    from evenhand.methods.factor.calibrated import Calibrated as Calibrated
    from evenhand.methods.factor.denc import DENC as DENC
    from evenhand.methods.factor.dr import DR as DR
    from evenhand.methods.factor.imputed import Imputed as Imputed
    from evenhand.methods.factor.ips import IPS as IPS
    from evenhand.methods.factor.naive import Naive as Naive
    from evenhand.methods.factor.ordinal import Ordinal as Ordinal
    from evenhand.methods.factor.pooled import Pooled as Pooled
    from evenhand.methods.factor.position import Position as Position
    from evenhand.methods.factor.wmf import WMF as WMF
    from evenhand.methods.neural.deepfm import DeepFM as DeepFM
    from evenhand.methods.neural.escm2 import ESCM2 as ESCM2
    from evenhand.methods.neural.esmm import ESMM as ESMM
    from evenhand.methods.neural.orda import OrDA as OrDA
    from evenhand.methods.neural.pal import PAL as PAL
    from evenhand.model.loading import load as load
    from evenhand.model.method import Method as Method
    from evenhand.model.model import Model as Model
    from evenhand.pages.reporting import report as report
    from evenhand.propensity.position import position_curve as position_curve
    from evenhand.propensity.table import weights as weights
    from evenhand.selection.fitting import fit as fit
    from evenhand.selection.study import Study as Study

_HOMES = {
    "AutoDebias": "methods.factor.autodebias",
    "Calibrated": "methods.factor.calibrated",
    "Imputed": "methods.factor.imputed",
    "Ordinal": "methods.factor.ordinal",
    "Pooled": "methods.factor.pooled",
    "Position": "methods.factor.position",
    "DeepFM": "methods.neural.deepfm",
    "PAL": "methods.neural.pal",
    "OrDA": "methods.neural.orda",
    "ESMM": "methods.neural.esmm",
    "ESCM2": "methods.neural.escm2",
    "export": "methods.exporting",
    "position_curve": "propensity.position",
    "DENC": "methods.factor.denc",
    "node2vec": "kernels.graph.node2vec",
    "audit": "biases.auditing",
    "Audit": "biases.auditing",
    "report": "pages.reporting",
    "feedback_loop": "experiments.loop",
    "on_cluster": "cluster.session",
    "DR": "methods.factor.dr",
    "DataWarning": "errors",
    "IPS": "methods.factor.ips",
    "InputError": "errors",
    "Log": "data.log",
    "Method": "model.method",
    "Model": "model.model",
    "Naive": "methods.factor.naive",
    "Study": "selection.study",
    "WMF": "methods.factor.wmf",
    "Evaluation": "evaluation.results",
    "evaluate": "evaluation.evaluating",
    "split": "data.splits",
    "weights": "propensity.table",
    "fit": "selection.fitting",
    "load": "model.loading",
    "read": "io.reading",
}
_PACKAGES = {
    "group": "group",
    "datasets": "datasets",
    "estimators": "evaluation.estimators",
    "metrics": "evaluation.metrics",
    "propensity": "propensity",
    "worlds": "worlds",
}

__all__ = [*_HOMES, *_PACKAGES]


def __getattr__(name: str) -> Any:
    if name in _PACKAGES:
        return import_module(f"evenhand.{_PACKAGES[name]}")
    if name in _HOMES:
        return getattr(import_module(f"evenhand.{_HOMES[name]}"), name)
    raise AttributeError(f"module 'evenhand' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted(__all__)
