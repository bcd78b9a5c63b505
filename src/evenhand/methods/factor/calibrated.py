from typing import ClassVar

from pydantic import Field

from evenhand.data.log import BaseLog
from evenhand.methods.factor.naive import Naive
from evenhand.model.method import Method
from evenhand.model.registry import register


@register
class Calibrated(Naive):
    """The naive fit, with its scores mapped to the outcomes of the random sample.

    That reorders nothing, but the fit leaves out any logged rows that the sample repeats. Any method takes
    `calibrate=True` to the same end.
    """

    priority: ClassVar[int] = 10
    needs_sample: ClassVar[bool] = True

    calibrate: bool = Field(default=True, description="Map the scores to the outcomes of the random sample.")

    def uses_sample(self, log: BaseLog) -> bool:
        """Only the calibration does."""
        return False

    def uncalibrated(self) -> Method:
        """The naive fit itself, so that a comparison fits it only once. A subclass may fit something else."""
        if type(self) is not Calibrated:
            return super().uncalibrated()
        return Naive(**{key: value for key, value in self.given().items() if key != "calibrate"})
