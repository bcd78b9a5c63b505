"""Results show as HTML in a notebook."""

from pkgutil import resolve_name


class Displayed:
    def _repr_html_(self) -> str:
        # Looked up by name: the pages are built on the results, not the other way round.
        return str(resolve_name("evenhand.pages.reporting:for_notebook")(self))
