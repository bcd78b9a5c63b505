"""Debiased and fair recommendation. Names load on first use, so that importing this is instant."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__version__ = "0.1.0"

if TYPE_CHECKING:
    from evenhand.biases.auditing import Audit as Audit
    from evenhand.biases.auditing import audit as audit
    from evenhand.cluster.session import on_cluster as on_cluster
    from evenhand.data.log import Log as Log
    from evenhand.data.reading import read as read
    from evenhand.data.splits import split as split
    from evenhand.errors import DataWarning as DataWarning
    from evenhand.errors import InputError as InputError
    from evenhand.evaluation.evaluating import evaluate as evaluate
    from evenhand.evaluation.results import Evaluation as Evaluation
    from evenhand.factor.autodebias import AutoDebias as AutoDebias
    from evenhand.factor.calibrated import Calibrated as Calibrated
    from evenhand.factor.denc import DENC as DENC
    from evenhand.factor.dr import DR as DR
    from evenhand.factor.imputed import Imputed as Imputed
    from evenhand.factor.ips import IPS as IPS
    from evenhand.factor.naive import Naive as Naive
    from evenhand.factor.ordinal import Ordinal as Ordinal
    from evenhand.factor.pooled import Pooled as Pooled
    from evenhand.factor.position import Position as Position
    from evenhand.factor.wmf import WMF as WMF
    from evenhand.graph.node2vec import node2vec as node2vec
    from evenhand.model.method import Method as Method
    from evenhand.model.model import Model as Model
    from evenhand.neural.deepfm import DeepFM as DeepFM
    from evenhand.neural.escm2 import ESCM2 as ESCM2
    from evenhand.neural.esmm import ESMM as ESMM
    from evenhand.neural.orda import OrDA as OrDA
    from evenhand.neural.pal import PAL as PAL
    from evenhand.pages.reporting import report as report
    from evenhand.propensity.position import position_curve as position_curve
    from evenhand.propensity.table import weights as weights
    from evenhand.study.exporting import export as export
    from evenhand.study.fitting import fit as fit
    from evenhand.study.loading import load as load
    from evenhand.study.loop import feedback_loop as feedback_loop
    from evenhand.study.study import Study as Study

_HOMES = {
    "AutoDebias": "factor.autodebias",
    "Calibrated": "factor.calibrated",
    "Imputed": "factor.imputed",
    "Ordinal": "factor.ordinal",
    "Pooled": "factor.pooled",
    "Position": "factor.position",
    "DeepFM": "neural.deepfm",
    "PAL": "neural.pal",
    "OrDA": "neural.orda",
    "ESMM": "neural.esmm",
    "ESCM2": "neural.escm2",
    "export": "study.exporting",
    "position_curve": "propensity.position",
    "DENC": "factor.denc",
    "node2vec": "graph.node2vec",
    "audit": "biases.auditing",
    "Audit": "biases.auditing",
    "report": "pages.reporting",
    "feedback_loop": "study.loop",
    "on_cluster": "cluster.session",
    "DR": "factor.dr",
    "DataWarning": "errors",
    "IPS": "factor.ips",
    "InputError": "errors",
    "Log": "data.log",
    "Method": "model.method",
    "Model": "model.model",
    "Naive": "factor.naive",
    "Study": "study.study",
    "WMF": "factor.wmf",
    "Evaluation": "evaluation.results",
    "evaluate": "evaluation.evaluating",
    "split": "data.splits",
    "weights": "propensity.table",
    "fit": "study.fitting",
    "load": "study.loading",
    "read": "data.reading",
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
